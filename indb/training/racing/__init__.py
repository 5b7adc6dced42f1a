"""The race of `--algorithm auto`, which chooses among algorithms as tuning chooses among settings."""
