"""Commands, terminal rendering and progress."""
