-- Where the model is wrong most often, on held-out rows joined to their table by its key.
SELECT l.purpose, count(*) AS loans, avg((h.actual <> h.predicted)::INTEGER) AS error_rate
FROM indb.holdout_loans_cart AS h
JOIN loans AS l USING (loan_id)
GROUP BY l.purpose
ORDER BY error_rate DESC;
