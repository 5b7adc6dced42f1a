"""The kinds of derived column, and the step of a fit that adds them to the training rows."""
