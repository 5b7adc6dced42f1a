"""Columns from related tables: a parent's values, and aggregates of the rows that were known in time."""
