-- Naive Bayes: the probability of each level or interval within each class. docs/bayes.md describes the
-- columns.

CREATE TABLE likelihoods (
    model TEXT, version INTEGER, feature TEXT, value TEXT, class TEXT, weight DOUBLE, probability DOUBLE
);
