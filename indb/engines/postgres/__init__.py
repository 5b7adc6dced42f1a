"""PostgreSQL, for teams."""
