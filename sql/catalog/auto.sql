-- The algorithms that `--algorithm auto` compared, and how each did. docs/reference/catalog.md describes the columns.

CREATE TABLE leaderboards (
    model TEXT, version INTEGER, place INTEGER, learner TEXT, row_count BIGINT, brier DOUBLE, accuracy DOUBLE,
    auc DOUBLE, rmse DOUBLE, r2 DOUBLE, weight DOUBLE, is_readable BOOLEAN, outcome TEXT
);
