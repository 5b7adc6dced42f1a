-- The twenty riskiest loans, each with the rule that put it there.
SELECT p.loan_id, p.amount, p.probability_1, r.rule
FROM loans_cart_predictions AS p
JOIN indb.rules AS r ON r.model = 'loans_cart' AND r.version = 1 AND r.node = p.node
ORDER BY p.probability_1 DESC, p.loan_id
LIMIT 20;
