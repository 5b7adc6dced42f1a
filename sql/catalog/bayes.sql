-- Naive Bayes: the probability of each level or interval within each class. docs/catalog.md describes the
-- columns.

CREATE TABLE likelihoods (
    model TEXT, version INTEGER, feature TEXT, value TEXT, class TEXT, weight DOUBLE, probability DOUBLE
);
