-- Models that were fitted with --by. docs/reference/catalog.md describes the columns.
-- In the first three tables, a group_value of NULL stands for the model of all rows.

CREATE TABLE group_models (model TEXT, version INTEGER, group_value TEXT, row_count BIGINT, size TEXT);

CREATE TABLE group_coefficients (
    model TEXT, version INTEGER, group_value TEXT, class TEXT, term TEXT, feature TEXT, level TEXT,
    estimate DOUBLE, std_error DOUBLE, p_value DOUBLE
);

CREATE TABLE group_nodes (
    model TEXT, version INTEGER, group_value TEXT, node INTEGER, parent INTEGER, depth INTEGER,
    is_leaf BOOLEAN, condition TEXT, split_feature TEXT, row_count BIGINT, weight DOUBLE, prediction TEXT,
    probability DOUBLE, value DOUBLE
);

CREATE TABLE group_metrics (
    model TEXT, version INTEGER, run TEXT, subject TEXT, method TEXT, group_value TEXT, row_count BIGINT,
    metric TEXT, value DOUBLE
);
