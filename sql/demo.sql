-- A synthetic table of 20,000 loans. No row describes a real person.
-- Every value comes from a hash of the row number, so the table is the same on every run.
WITH draws AS (
    SELECT
        n,
        list_transform(range(20), lambda k: ((hash(n * 32 + k) >> 11) + 0.5e0) / 9007199254740992e0) AS u
    FROM range(1, 20001) AS numbers(n)
),
normals AS (
    SELECT n, u, list_transform(range(1, 5), lambda k: sqrt(-2 * ln(u[k])) * cos(2 * pi() * u[k + 4])) AS z
    FROM draws
),
applicants AS (
    SELECT
        n,
        u,
        DATE '2021-01-01' + floor(1460 * u[9])::INTEGER AS issued_on,
        round(exp(9.3 + 0.65 * z[1] + 0.2 * z[2]), -2) + 500 AS amount,
        CASE WHEN u[10] < 0.68 THEN 36 ELSE 60 END AS term_months,
        ['debt consolidation', 'credit card', 'home improvement', 'car', 'medical', 'small business']
            [1 + floor(6 * u[11] ** 1.8)::INTEGER] AS purpose,
        round(exp(10.95 + 0.5 * z[2]), -2) AS annual_income,
        floor(-6 * ln(u[12]))::INTEGER AS years_employed,
        ['mortgage', 'rent', 'own'][1 + floor(3 * u[13] ** 1.4)::INTEGER] AS home,
        ['north', 'south', 'east', 'west'][1 + floor(4 * u[14])::INTEGER] AS region,
        least(850, round(690 + 55 * z[3] + 10 * z[2]))::INTEGER AS credit_score,
        round(exp(2.9 + 0.4 * z[4]), 1) AS debt_to_income,
        floor(-0.7 * ln(u[15]))::INTEGER AS late_payments
    FROM normals
)
SELECT
    100000 + n AS loan_id,
    issued_on,
    amount::DECIMAL(10, 2) AS amount,
    term_months,
    purpose,
    CASE WHEN u[16] > 0.06 THEN annual_income::DECIMAL(12, 2) END AS annual_income,
    CASE WHEN u[17] > 0.09 THEN years_employed END AS years_employed,
    CASE WHEN u[20] > 0.02 THEN home END AS home,
    region,
    CASE WHEN u[18] > 0.04 THEN credit_score END AS credit_score,
    debt_to_income,
    late_payments,
    (u[19] < 1 / (1 + exp(-(
        -3.8
        + CASE WHEN u[18] <= 0.04 THEN 2 WHEN credit_score < 620 THEN 3 ELSE (690 - credit_score) / 55 END
        + 2.2 * (debt_to_income > 30)::INTEGER
        + 0.9 * least(late_payments, 3)
        + 1.6 * (amount / annual_income > 0.4)::INTEGER
        + 1.3 * (purpose = 'small business')::INTEGER
        + 0.8 * (home = 'rent' AND years_employed < 2)::INTEGER
    ))))::INTEGER AS defaulted
FROM applicants
ORDER BY n
