"""The training rows, the roles of their columns, bins and encodings."""
