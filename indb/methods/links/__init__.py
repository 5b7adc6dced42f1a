"""Link analysis of a table of edges: PageRank, components, communities and similar nodes."""
