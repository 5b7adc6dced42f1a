"""The coded rows that an ensemble draws from, in the database or in one bounded batch."""
