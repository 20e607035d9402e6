SELECT * EXCLUDE (trace) FROM checks WHERE trace = $trace ORDER BY policy <> $policy, policy
