"""Measuring a model's quality: metrics, curves and intervals of scored rows, and the tests of drift."""
