-- Multilayer perceptrons. docs/reference/catalog.md describes the columns.

CREATE TABLE mlp_weights (
    model TEXT, version INTEGER, layer INTEGER, unit INTEGER, input INTEGER, input_kind TEXT, feature TEXT,
    level TEXT, weight DOUBLE
);

CREATE TABLE mlp_history (
    model TEXT, version INTEGER, epoch DOUBLE, validation_loss DOUBLE, is_best BOOLEAN
);
