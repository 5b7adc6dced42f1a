-- The columns that models compute from related tables. docs/reference/catalog.md describes the columns.

CREATE TABLE related_columns (
    model TEXT, version INTEGER, feature TEXT, related_table TEXT, aggregate TEXT, related_column TEXT, level TEXT,
    window_length DOUBLE, query TEXT
);
