-- The coefficients of the regressions and the linear SVM, in the units of the original columns.
-- docs/reference/catalog.md describes the columns.

CREATE TABLE coefficients (
    model TEXT, version INTEGER, class TEXT, term TEXT, feature TEXT, level TEXT, estimate DOUBLE,
    std_error DOUBLE, statistic DOUBLE, p_value DOUBLE, ratio DOUBLE, missing_as DOUBLE, note TEXT
);
