"""Storing and reading models, their versions and runs."""
