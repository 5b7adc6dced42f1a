"""Pools: the binned rows that an ensemble draws its samples from, in the database or in one bounded batch."""
