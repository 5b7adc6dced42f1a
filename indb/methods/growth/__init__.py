"""Growing trees from histograms: the search for splits, the planner, and the finished tree and its SQL."""
