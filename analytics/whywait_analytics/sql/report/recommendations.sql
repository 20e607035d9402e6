SELECT * EXCLUDE (trace, settings) FROM recommendations WHERE trace = $trace ORDER BY rank
