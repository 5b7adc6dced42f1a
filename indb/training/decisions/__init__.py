"""Turning the user's options for rare classes and costs into a model's decision rule."""
