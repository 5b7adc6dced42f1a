"""Counting the rows at each node of a tree into histograms, and moving them to the node's children."""
