"""Examining the rows to choose the target, the features and their roles."""
