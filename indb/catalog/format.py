"""The version of what indb stores."""

FORMAT = 3
"""The version of the catalog's tables and of a model's JSON. A new table, or a field with a default,
needs no new version. Any other change needs a step in migrations.py or upgrades/steps.py."""
