SELECT * EXCLUDE (trace) FROM order_steps WHERE trace = $trace ORDER BY nodes
