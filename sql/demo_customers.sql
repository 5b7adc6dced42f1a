-- The synthetic customer who took each of the demo's loans. No row describes a real person.
-- The loans exist first, so the signal is put in backwards: those who later default are less likely to have savings.
WITH draws AS (
    SELECT
        loan_id,
        issued_on,
        defaulted,
        list_transform(range(3), lambda k: ((hash(loan_id * 64 + k) >> 11) + 0.5e0) / 9007199254740992e0) AS u
    FROM loans
)
SELECT
    500000 + row_number() OVER (ORDER BY hash(loan_id)) AS customer_id,
    loan_id,
    issued_on - (200 + floor(2800 * u[1] ** 1.5))::INTEGER AS joined_on,
    ['branch', 'web', 'broker'][1 + floor(3 * u[2] ** 1.3)::INTEGER] AS channel,
    u[3] < 0.5 - 0.22 * defaulted AS has_savings
FROM draws
ORDER BY customer_id
