"""Metrics, curves and resampling, as SQL aggregates."""
