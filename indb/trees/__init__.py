"""One planner, and the parts that make each kind of tree."""
