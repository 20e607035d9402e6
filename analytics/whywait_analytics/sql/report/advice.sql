SELECT * EXCLUDE (trace) FROM advice WHERE trace = $trace
