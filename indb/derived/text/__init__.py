"""Text as a derived column: a linear score of its words and word pairs. docs/text.md has the user's view."""
