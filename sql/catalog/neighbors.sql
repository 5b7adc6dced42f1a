-- The settings that k nearest neighbours tried. docs/reference/catalog.md describes the columns.
-- The model's stored training rows are in support_vectors_<model>.

CREATE TABLE neighbor_trials (
    model TEXT, version INTEGER, neighbors INTEGER, weighting TEXT, relative_error DOUBLE, is_chosen BOOLEAN
);
