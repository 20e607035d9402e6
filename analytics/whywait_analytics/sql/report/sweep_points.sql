-- The reference, then points up to a limit, evenly spread over the grid.
SELECT * EXCLUDE (trace, sweep), count(*) OVER () AS total
FROM sweep_points
WHERE trace = $trace AND sweep = $sweep
QUALIFY point % (1 + max(point) OVER () // $most) = 0
ORDER BY point
