SELECT * EXCLUDE (trace)
FROM by_policy
WHERE trace = $trace
ORDER BY policy <> 'recorded', mean_wait_s, policy <> 'fifo', policy
