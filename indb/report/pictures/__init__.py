"""Pictures of a tree as SVG, PNG or Graphviz files, for `show --picture`."""
