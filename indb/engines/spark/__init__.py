"""The Spark engine, for tables on a cluster."""
