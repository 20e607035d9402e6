SELECT * EXCLUDE (trace) FROM checks WHERE trace = $trace AND policy = $policy
