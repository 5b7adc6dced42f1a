-- Scorecards, with a row for each bin. docs/reference/catalog.md describes the columns.

CREATE TABLE scorecards (
    model TEXT, version INTEGER, class TEXT, feature TEXT, bin TEXT, predicate TEXT, points DOUBLE,
    row_count BIGINT, event_rate DOUBLE, woe DOUBLE, coefficient DOUBLE, information_value DOUBLE
);
