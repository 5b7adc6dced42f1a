-- Additive models, with a row for each bin of a curve and each cell of a pair's table. docs/catalog.md describes the columns.

CREATE TABLE gam_curves (
    model TEXT, version INTEGER, class TEXT, feature TEXT, bin_number INTEGER, bin TEXT, above DOUBLE, up_to DOUBLE,
    level TEXT, effect DOUBLE, low DOUBLE, high DOUBLE, row_count BIGINT
);

CREATE TABLE gam_pairs (
    model TEXT, version INTEGER, class TEXT, feature TEXT, bin_number INTEGER, bin TEXT,
    other_feature TEXT, other_bin_number INTEGER, other_bin TEXT, effect DOUBLE, low DOUBLE, high DOUBLE, row_count BIGINT
);
