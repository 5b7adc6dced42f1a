-- Clusters: their sizes, their columns' means and shares, and the evidence for how many there are.
-- docs/reference/catalog.md describes the columns.

CREATE TABLE clusters (
    model TEXT, version INTEGER, cluster INTEGER, row_count BIGINT, share DOUBLE, description TEXT
);

CREATE TABLE cluster_profiles (
    model TEXT, version INTEGER, cluster INTEGER, feature TEXT, statistic TEXT, level TEXT, value DOUBLE,
    overall DOUBLE, contrast DOUBLE, centre DOUBLE
);

CREATE TABLE cluster_trials (
    model TEXT, version INTEGER, clusters INTEGER, is_chosen BOOLEAN, explained_share DOUBLE, silhouette DOUBLE,
    covariance TEXT, log_likelihood DOUBLE, bic DOUBLE
);
