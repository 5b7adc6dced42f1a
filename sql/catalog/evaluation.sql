-- Measured quality. run refers to the runs table.

CREATE TABLE metrics (
    model TEXT, version INTEGER, run TEXT, method TEXT, class TEXT, metric TEXT, value DOUBLE
);

CREATE TABLE confusion (
    model TEXT, version INTEGER, run TEXT, method TEXT, actual TEXT, predicted TEXT, row_count DOUBLE
);
