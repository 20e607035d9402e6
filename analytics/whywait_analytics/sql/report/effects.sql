SELECT * EXCLUDE (trace, baseline, policy)
FROM comparison_effects
WHERE trace = $trace AND baseline = $baseline AND policy = $best
ORDER BY dimension, change_s, part
