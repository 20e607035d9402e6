SELECT * EXCLUDE (trace)
FROM measures
WHERE trace = $trace AND policy IN (SELECT policy FROM runs WHERE trace = $trace AND NOT failed)
ORDER BY policy <> 'recorded', mean_completion_s, policy
