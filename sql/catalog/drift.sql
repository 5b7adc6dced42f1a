-- The drift and the falls in quality that `indb monitor` found. docs/reference/catalog.md describes the columns.
-- period is NULL without --period.

CREATE TABLE drift (
    model TEXT, version INTEGER, run TEXT, period TEXT, feature TEXT, psi DOUBLE, verdict TEXT, row_count BIGINT,
    null_share DOUBLE, training_null_share DOUBLE, unseen_share DOUBLE, training_unseen_share DOUBLE,
    largest_change TEXT, is_beyond_chance BOOLEAN, importance DOUBLE, period_by TEXT
);

CREATE TABLE period_metrics (
    model TEXT, version INTEGER, run TEXT, period TEXT, row_count BIGINT, metric TEXT, value DOUBLE,
    is_test BOOLEAN
);

CREATE TABLE quality_falls (
    model TEXT, version INTEGER, run TEXT, period TEXT, row_count BIGINT, metric TEXT, description TEXT
);
