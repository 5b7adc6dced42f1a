-- The amount that is expected to default, by purpose. The macro scores the table as it is now.
SELECT purpose, count(*) AS loans, round(sum(amount * probability_1)) AS expected_loss
FROM indb.predict_loans_cart('loans')
GROUP BY purpose
ORDER BY expected_loss DESC;
