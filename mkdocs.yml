site_name: indb
site_description: Classification and prediction inside a SQL database
exclude_docs: examples/dbt/
theme:
  name: material
  font: false  # the site then loads nothing from other hosts
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Guide:
      - guide/first-model.md
      - guide/your-data.md
      - guide/related-tables.md
      - guide/text.md
      - guide/choosing.md
      - guide/judging.md
      - guide/deciding.md
      - guide/deploying.md
      - guide/watching.md
      - guide/mining.md
      - guide/teams.md
      - course.md
  - Algorithms:
      - algorithms/trees.md
      - algorithms/ensembles.md
      - algorithms/gam.md
      - algorithms/regression.md
      - algorithms/scorecards.md
      - algorithms/bayes.md
      - algorithms/svm.md
      - algorithms/neural.md
      - algorithms/neighbors.md
      - algorithms/rules.md
      - algorithms/auto.md
      - algorithms/clusters.md
      - algorithms/outliers.md
      - algorithms/associations.md
      - algorithms/sequences.md
      - algorithms/links.md
  - Reference:
      - reference/cli.md
      - reference/python.md
      - reference/sql.md
      - reference/conventions.md
      - reference/files.md
      - reference/frames.md
      - reference/fitting.md
      - reference/related-tables.md
      - reference/text.md
      - reference/evaluation.md
      - reference/fairness.md
      - reference/decisions.md
      - reference/monitoring.md
      - reference/predicting.md
      - reference/exporting.md
      - reference/importing.md
      - reference/catalog.md
      - reference/engines.md
      - reference/limits.md
  - About:
      - performance.md
      - architecture.md
