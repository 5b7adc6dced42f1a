-- The measured quality of models. docs/reference/catalog.md describes the columns. run refers to the runs table.
-- If what was measured is not a stored model, then model and version are NULL, and subject names it.

CREATE TABLE metrics (
    model TEXT, version INTEGER, run TEXT, subject TEXT, method TEXT, class TEXT, metric TEXT, value DOUBLE,
    low DOUBLE, high DOUBLE, baseline DOUBLE
);

CREATE TABLE fold_metrics (
    model TEXT, version INTEGER, run TEXT, subject TEXT, method TEXT, fold INTEGER, metric TEXT, value DOUBLE
);

CREATE TABLE confusion (
    model TEXT, version INTEGER, run TEXT, subject TEXT, method TEXT, actual TEXT, predicted TEXT,
    row_count DOUBLE
);

CREATE TABLE curves (
    model TEXT, version INTEGER, run TEXT, subject TEXT, method TEXT, class TEXT, threshold DOUBLE,
    true_positives DOUBLE, false_positives DOUBLE, recall DOUBLE, fpr DOUBLE, precision DOUBLE,
    flagged_share DOUBLE, lift DOUBLE
);

CREATE TABLE calibration (
    model TEXT, version INTEGER, run TEXT, subject TEXT, method TEXT, class TEXT, tenth INTEGER,
    row_count DOUBLE, mean_probability DOUBLE, observed_rate DOUBLE
);

CREATE TABLE trials (
    model TEXT, version INTEGER, run TEXT, trial INTEGER, settings TEXT, metric TEXT, value DOUBLE,
    chosen BOOLEAN
);

CREATE TABLE comparisons (
    model TEXT, version INTEGER, run TEXT, subject TEXT, place INTEGER, metric TEXT, value DOUBLE, low DOUBLE,
    high DOUBLE, tied_with_best BOOLEAN, fit_seconds DOUBLE, scoring_seconds DOUBLE, size TEXT,
    stored_bytes BIGINT, loss_when_missing DOUBLE
);
