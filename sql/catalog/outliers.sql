-- The cutoffs of models that flag outliers. docs/reference/catalog.md describes the columns.

CREATE TABLE outlier_cutoffs (
    model TEXT, version INTEGER, share DOUBLE, cutoff DOUBLE, row_count BIGINT, flagged_share DOUBLE,
    is_chosen BOOLEAN
);
