SELECT o.*, r.settings
FROM stored.outcomes AS o JOIN runs AS r USING (trace, policy)
WHERE o.trace = $trace AND o.policy = $policy AND o.job_id = $job_id
