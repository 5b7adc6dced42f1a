"""Sequential patterns and rules: what tends to follow what, in a table of events."""
