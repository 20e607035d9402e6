SELECT * EXCLUDE (trace) FROM distributions WHERE trace = $trace ORDER BY policy <> 'recorded', policy, share
