"""The way from a request to a fitted predictor: recipes, tuning, the race of auto, and resampling."""
