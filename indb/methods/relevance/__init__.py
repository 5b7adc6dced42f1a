"""Measures of how much each column says about the target."""
