-- A line for each policy and combination of the other axes: the first six, with up to about 60 points each.
SELECT
    series, x, mean_wait_s, mean_wait_low_s, mean_wait_high_s,
    mean_completion_s, mean_completion_low_s, mean_completion_high_s,
    mean_slowdown, mean_slowdown_low, mean_slowdown_high, verdict, total
FROM (
    SELECT *, dense_rank() OVER (ORDER BY first_point) AS place, count(DISTINCT series) OVER () AS total
    FROM (
        SELECT
            *,
            concat_ws(', ', policy || CASE WHEN oracle THEN ' (oracle)' ELSE '' END, others) AS series,
            CASE WHEN $axis = 'size' OR starts_with($axis, 'add_nodes') THEN gpus ELSE number END AS x,
            min(point) OVER (PARTITION BY series) AS first_point
        FROM sweep_points
        JOIN (
            SELECT
                trace, sweep, point, max(number) FILTER (axis = $axis) AS number,
                string_agg(axis || '=' || value, ', ' ORDER BY axis) FILTER (axis <> $axis) AS others
            FROM sweep_values
            GROUP BY ALL
        ) USING (trace, sweep, point)
        WHERE trace = $trace AND sweep = $sweep AND mean_wait_s IS NOT NULL
        QUALIFY (row_number() OVER (PARTITION BY series ORDER BY point) - 1) % (1 + count(*) OVER (PARTITION BY series) // 60) = 0
    )
)
WHERE place <= 6
ORDER BY place, x, point
