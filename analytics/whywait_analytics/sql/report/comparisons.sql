SELECT * EXCLUDE (trace)
FROM comparisons
WHERE trace = $trace AND baseline = $baseline
ORDER BY figure, change_s, policy
