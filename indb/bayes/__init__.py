"""Naive Bayes, from one pass of counts."""
