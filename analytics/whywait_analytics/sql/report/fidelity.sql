SELECT * EXCLUDE (trace)
FROM fidelity
WHERE trace = $trace
ORDER BY is_close DESC, abs(mean_wait_s - recorded_mean_wait_s), policy <> 'fifo', policy
