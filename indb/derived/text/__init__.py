"""Text as a derived column: a linear score of its words and word pairs. See docs/reference/text.md."""
