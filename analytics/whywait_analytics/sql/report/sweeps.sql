-- Each sweep, with the axes that can be drawn: those with several values, all of them numbers.
SELECT sweep, stale, outdated, jobs, first_submit_s, last_submit_s, checksum, coalesce(axes, []) AS axes, count(*) OVER () AS total
FROM sweeps
LEFT JOIN (
    SELECT sweep, list(axis ORDER BY axis <> 'size', axis) AS axes
    FROM (
        SELECT sweep, axis
        FROM sweep_values
        WHERE trace = $trace
        GROUP BY ALL
        HAVING count(number) = count(*) AND count(DISTINCT number) > 1
    )
    GROUP BY sweep
) USING (sweep)
WHERE trace = $trace
ORDER BY sweep
