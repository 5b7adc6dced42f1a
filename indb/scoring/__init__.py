"""The one scorer: SQL built from a stored model."""
