-- The figures of each segment, from evaluate --by and fit --protected. docs/reference/catalog.md describes the columns.

CREATE TABLE segment_metrics (
    model TEXT, version INTEGER, run TEXT, subject TEXT, method TEXT, segment_by TEXT, class TEXT, favourable TEXT,
    place INTEGER, segment TEXT, row_count BIGINT, is_best_treated BOOLEAN, metric TEXT, value DOUBLE, low DOUBLE,
    high DOUBLE, compared_with DOUBLE, is_beyond_chance BOOLEAN
);
