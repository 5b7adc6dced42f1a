-- The twenty riskiest loans, each with the rule that put it there.
SELECT p.loan_id, p.amount, p.probability_1, r.rule
FROM indb.predict_loans_cart('loans') AS p
JOIN indb.rules AS r ON r.model = 'loans_cart' AND r.node = p.node
WHERE r.version = (SELECT max(version) FROM indb.models WHERE name = 'loans_cart')
ORDER BY p.probability_1 DESC, p.loan_id
LIMIT 20;
