"""The options and the predictor of `auto`. The race that chooses its parts is in training/racing."""
