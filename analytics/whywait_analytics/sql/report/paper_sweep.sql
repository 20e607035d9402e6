-- The reference, then points up to a limit, evenly spread over the grid.
SELECT
    policy, oracle, varied, compared_jobs, stranded_jobs, mean_wait_s, mean_completion_s, mean_slowdown,
    intervals.* EXCLUDE (point), count(*) OVER () AS total
FROM sweep_points
LEFT JOIN (
    SELECT
        point,
        max(ci_low) FILTER (figure = 'mean_wait') AS wait_low,
        max(ci_high) FILTER (figure = 'mean_wait') AS wait_high,
        max(ci_low) FILTER (figure = 'mean_completion') AS completion_low,
        max(ci_high) FILTER (figure = 'mean_completion') AS completion_high,
        max(ci_low) FILTER (figure = 'mean_slowdown') AS slowdown_low,
        max(ci_high) FILTER (figure = 'mean_slowdown') AS slowdown_high,
        max(withheld) FILTER (ci_low IS NULL) AS withheld
    FROM sweep_intervals
    WHERE trace = $trace AND sweep = $sweep
    GROUP BY point
) AS intervals USING (point)
WHERE trace = $trace AND sweep = $sweep
QUALIFY point % (1 + max(point) OVER () // $most) = 0
ORDER BY point
