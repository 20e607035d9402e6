SELECT * EXCLUDE (trace)
FROM fidelity
WHERE trace = $trace
ORDER BY is_close DESC, abs(ln((1 + mean_wait_s) / (1 + recorded_mean_wait_s))) - coalesce(correlation, 0),
    policy <> 'fifo', policy
