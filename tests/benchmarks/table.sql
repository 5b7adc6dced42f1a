-- A synthetic table for the benchmarks: sixteen numbers (skewed, bell-shaped, small whole numbers, a spike
-- at zero, three with NULLs), four categories and a noisy two-class target. $first and $last bound the rows.
WITH draws AS (
    SELECT
        round(exp(10.8 + 0.7 * bell(i, 0)), 2) AS x0, round(exp(9.2 + 1.1 * bell(i, 1)), 2) AS x1,
        exp(2 * bell(i, 2)) AS x2, exp(bell(i, 3)) AS x3,
        if(flat(i, 20) > 0.1, exp(3 + bell(i, 4) / 2), NULL) AS x4,
        if(flat(i, 21) > 0.8, round(exp(6 + 1.5 * bell(i, 5)), 2), 0) AS x5,
        bell(i, 6) AS x6, bell(i, 7) AS x7,
        if(flat(i, 22) > 0.3, 680 + 60 * bell(i, 8), NULL) AS x8,
        if(flat(i, 23) > 0.05, bell(i, 9), NULL) AS x9,
        18 + pick(60, flat(i, 10)) AS x10, pick(2, -ln(flat(i, 11))) AS x11,
        pick(360, flat(i, 12)) AS x12, pick(5, flat(i, 13)) AS x13,
        flat(i, 14) AS x14, flat(i, 15) AS x15,
        concat('c', pick(3, flat(i, 16))) AS c0, concat('c', pick(5, flat(i, 17))) AS c1,
        concat('c', pick(12, flat(i, 18))) AS c2, concat('c', pick(50, flat(i, 19) ** 2)) AS c3,
        flat(i, 24) AS luck
    FROM range($first, $last) AS numbers(i)
)
SELECT
    * EXCLUDE (luck),
    if(
        ln(luck / (1 - luck)) < 0.8 * ln(5 * x1 / x0) + if(x14 > 0.5, 0.9 * x6, 0) + sin(6 * x15)
            + ifnull((680 - x8) / 60, 0.7) + least(x11, 6) / 4 + if(x5 > 500, 0.8, 0)
            + if(c0 = 'c1', 0.9, 0) - if(c2 IN ('c3', 'c7', 'c10'), 1.1, 0) - 1.2,
        1, 0
    ) AS y
FROM draws
