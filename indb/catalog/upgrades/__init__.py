"""Converting the JSON of a model of an earlier format to the current one, as it is read.

Only this folder knows what earlier formats looked like. It works on plain dictionaries, never on today's classes.
"""
