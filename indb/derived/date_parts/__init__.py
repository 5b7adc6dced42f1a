"""The weekday, month and hour of dates and times, as derived columns."""
