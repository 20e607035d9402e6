SELECT * EXCLUDE (trace)
FROM measures
WHERE trace = $trace
ORDER BY policy <> 'recorded', mean_completion_s, policy
