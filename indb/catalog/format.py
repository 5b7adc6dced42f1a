"""The version of what indb stores."""

FORMAT = 3
"""The version of the catalog's tables and of a model's JSON. A new table, a field with a default, or a column at the end
of one of schema.GROWN_TABLES needs no new version. Any other change needs a step in migrations.py or upgrades/steps.py,
and a frozen database of the last format in tests/catalog/released."""
