-- Text columns: the weight of each word and word pair. docs/reference/catalog.md describes the columns.

CREATE TABLE words (
    model TEXT, version INTEGER, feature TEXT, term TEXT, class TEXT, weight DOUBLE, row_count BIGINT
);
