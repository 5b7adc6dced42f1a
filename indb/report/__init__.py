"""Models and their figures as HTML: the report, and display in notebooks."""
