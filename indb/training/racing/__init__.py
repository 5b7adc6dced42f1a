"""The race of `--algorithm auto`: candidate algorithms (entrants) run fold by fold, and those clearly behind are dropped."""
