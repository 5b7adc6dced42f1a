"""Support vector machines: an exact dual solver, and a batch solver for tables of any size."""
