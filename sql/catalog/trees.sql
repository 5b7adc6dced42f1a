-- Single trees: a row for each node, and a rule for each leaf. docs/reference/catalog.md describes the columns.

CREATE TABLE nodes (
    model TEXT, version INTEGER, node INTEGER, parent INTEGER, depth INTEGER, is_leaf BOOLEAN,
    condition TEXT, split_feature TEXT, row_count BIGINT, weight DOUBLE, prediction TEXT,
    probability DOUBLE, value DOUBLE
);

CREATE TABLE rules (
    model TEXT, version INTEGER, node INTEGER, rule TEXT, predicate TEXT, prediction TEXT,
    row_count BIGINT, coverage DOUBLE, confidence DOUBLE
);
