"""All that differs between database engines."""
