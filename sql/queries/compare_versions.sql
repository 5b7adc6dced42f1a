-- Every stored model with its held-out AUC, the interval, and its most important column.
SELECT m.name, m.version, m.algorithm, m.size, q.value AS auc, q.low, q.high, (
    SELECT arg_max(feature, importance) FROM indb.features AS f WHERE f.model = m.name AND f.version = m.version
) AS top_column
FROM indb.models AS m
JOIN indb.metrics AS q ON q.model = m.name AND q.version = m.version
WHERE q.metric = 'auc' AND q.method = 'holdout' AND q.class IS NULL
ORDER BY auc DESC;
