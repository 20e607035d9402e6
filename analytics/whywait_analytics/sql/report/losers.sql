-- For each recommendation, the eight tenants or sizes of job that lose most.
SELECT * EXCLUDE (trace), count(*) OVER (PARTITION BY rank) AS total
FROM advice_effects
WHERE trace = $trace AND (verdict = 'worse' OR over_limit)
QUALIFY row_number() OVER (PARTITION BY rank ORDER BY over_limit DESC, change_s DESC, dimension, part) <= 8
ORDER BY rank, over_limit DESC, change_s DESC, dimension, part
