SELECT * EXCLUDE (trace)
FROM advice_effects
WHERE trace = $trace AND change_s > 0
ORDER BY rank, change_s DESC, dimension, part
