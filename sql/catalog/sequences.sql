-- The frequent patterns and rules that `indb sequences` finds. A step is an item, or several with " + " between.

CREATE TABLE sequences (
    model TEXT, version INTEGER, steps TEXT[], pattern TEXT, size INTEGER, row_count BIGINT, support DOUBLE,
    antecedent TEXT[], consequent TEXT, confidence DOUBLE
);

CREATE TABLE sequence_rules (
    model TEXT, version INTEGER, place INTEGER, rule TEXT, antecedent TEXT[], consequent TEXT, row_count BIGINT,
    support DOUBLE, confidence DOUBLE, shuffled_confidence DOUBLE, lift DOUBLE, typical_wait DOUBLE,
    counted_by TEXT
);
