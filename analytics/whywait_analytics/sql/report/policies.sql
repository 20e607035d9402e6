SELECT * EXCLUDE (trace)
FROM by_policy
WHERE trace = $trace
ORDER BY basis = 'replayed', failed, mean_wait_s, policy <> 'fifo', policy
