-- The tables that every model uses. docs/reference/catalog.md describes the columns.
-- indb creates each table of this folder in its own schema. A table whose first columns are model and
-- version loses its rows when that version is dropped.

CREATE TABLE catalog_format (version INTEGER);

CREATE TABLE models (
    name TEXT, version INTEGER, algorithm TEXT, task TEXT, target TEXT, positive_class TEXT, source TEXT,
    trained_rows BIGINT, size TEXT, options TEXT, created_at TIMESTAMP
);

-- The history of which version is live. A name's row with the highest step is in force. Rows stay when
-- their version is dropped.
CREATE TABLE promotions (
    name TEXT, version INTEGER, step INTEGER, is_pinned BOOLEAN, previous_version INTEGER, extra_columns TEXT,
    promoted_at TIMESTAMP, done_by TEXT, indb_version TEXT, note TEXT
);

CREATE TABLE definitions (model TEXT, version INTEGER, definition TEXT);

CREATE TABLE features (
    model TEXT, version INTEGER, feature TEXT, type TEXT, role TEXT, reason TEXT, missing_share DOUBLE,
    importance DOUBLE
);

CREATE TABLE runs (
    model TEXT, version INTEGER, run TEXT, command TEXT, source TEXT, output TEXT, row_count BIGINT,
    seconds DOUBLE, finished_at TIMESTAMP, done_by TEXT, indb_version TEXT, note TEXT, subject TEXT,
    description TEXT
);
