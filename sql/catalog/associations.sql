-- The frequent itemsets and rules that `indb associate` finds. The items of a list are always in the same order.

CREATE TABLE itemsets (model TEXT, version INTEGER, items TEXT[], size INTEGER, row_count BIGINT, support DOUBLE);

CREATE TABLE associations (
    model TEXT, version INTEGER, place INTEGER, rule TEXT, antecedent TEXT[], consequent TEXT[], row_count BIGINT,
    support DOUBLE, confidence DOUBLE, lift DOUBLE, leverage DOUBLE
);
