-- Naive Bayes: the probability of each level or interval within each class. docs/reference/catalog.md describes the
-- columns.

CREATE TABLE likelihoods (
    model TEXT, version INTEGER, feature TEXT, value TEXT, class TEXT, weight DOUBLE, probability DOUBLE
);

-- Belief networks: the arcs, and each column's probabilities given the class and its parents.

CREATE TABLE network_arcs (model TEXT, version INTEGER, parent TEXT, child TEXT, gain DOUBLE);

CREATE TABLE network_tables (
    model TEXT, version INTEGER, feature TEXT, value TEXT, class TEXT, parent_values TEXT, weight DOUBLE,
    probability DOUBLE
);
