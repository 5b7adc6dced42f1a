"""The `indb` program: its commands and flags, its output, and its handling of Ctrl-C."""

INTERRUPTED = 130
"""The exit code after Ctrl-C."""
