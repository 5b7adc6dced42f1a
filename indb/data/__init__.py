"""Turns a table into what a learner takes: rows, features, bins and the numeric encoding."""
