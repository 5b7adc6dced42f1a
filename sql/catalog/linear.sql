-- The regressions and the linear SVM, term by term, in the columns' own units. docs/catalog.md describes
-- the columns.

CREATE TABLE coefficients (
    model TEXT, version INTEGER, class TEXT, term TEXT, feature TEXT, level TEXT, estimate DOUBLE,
    std_error DOUBLE, statistic DOUBLE, p_value DOUBLE, ratio DOUBLE, missing_as DOUBLE, note TEXT
);
