-- On held-out rows, from the riskiest tenth down: the predicted and the actual rate of defaults.
SELECT tenth, count(*) AS loans, avg(probability_1) AS predicted_rate, avg(actual) AS actual_rate
FROM (SELECT *, ntile(10) OVER (ORDER BY probability_1 DESC, loan_id) AS tenth FROM indb.holdout_loans_cart)
GROUP BY tenth
ORDER BY tenth;
