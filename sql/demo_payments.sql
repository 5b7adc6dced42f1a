-- Synthetic card payments of the demo's customers, about one a month, from before and after their loans were issued.
-- Those who later default start to pay late in the months before the loan. Afterwards they are nearly always late,
-- so a model that could see the future would look far better than it is.
WITH months AS (
    SELECT
        customer_id,
        issued_on,
        defaulted,
        month_number,
        ((hash(customer_id) >> 11) + 0.5e0) / 9007199254740992e0 AS habit,
        list_transform(
            range(5),
            lambda k: ((hash(customer_id * 256 + (month_number + 6) * 8 + k) >> 11) + 0.5e0) / 9007199254740992e0
        ) AS u
    FROM customers
    JOIN loans USING (loan_id)
    CROSS JOIN range(-6, 2) AS numbers(month_number)
    WHERE customer_id % 12 > 0
),
chances AS (
    SELECT
        *,
        CASE
            WHEN defaulted = 1 AND month_number >= 0 THEN 0.9
            WHEN defaulted = 1 AND month_number >= -3 THEN 0.3 + 0.2 * habit
            ELSE 0.04 + 0.2 * habit
        END AS chance_of_being_late
    FROM months
)
SELECT
    customer_id,
    issued_on + (30 * month_number + floor(30 * u[1]))::INTEGER AS paid_on,
    (40 + 400 * habit * u[2] + 150 * u[2])::DECIMAL(8, 2) AS amount,
    CASE WHEN u[3] < chance_of_being_late THEN 1 + floor(30 * u[3] / chance_of_being_late)::INTEGER ELSE 0 END AS days_late,
    CASE WHEN u[4] < 0.08 + 0.1 * defaulted THEN 'cash' WHEN u[4] < 0.5 THEN 'transfer' ELSE 'direct debit' END AS method
FROM chances
WHERE u[5] < 0.85
ORDER BY paid_on, customer_id
