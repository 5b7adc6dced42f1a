"""The tests of `monitor`: whether new rows have drifted from the training rows, and whether quality has fallen."""
