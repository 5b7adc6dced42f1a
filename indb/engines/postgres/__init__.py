"""The PostgreSQL engine, whose catalog a team can share."""
