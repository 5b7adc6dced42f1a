"""Measuring a model in each segment of the rows, and finding the differences that chance does not explain."""
