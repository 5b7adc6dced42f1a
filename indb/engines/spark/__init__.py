"""Spark, for clusters."""
