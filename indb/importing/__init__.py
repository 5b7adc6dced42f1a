"""Models that other libraries trained: reading them, and restating them as predictors."""
