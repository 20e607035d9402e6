SELECT
    policy, by_policy.compared_jobs, mean_wait_s, p50_wait_s, p99_wait_s,
    by_policy.mean_completion_s, p50_completion_s, p99_completion_s, mean_slowdown
FROM by_policy JOIN measures USING (trace, policy)
WHERE trace = $trace AND NOT failed AND by_policy.compared_jobs > 0
ORDER BY policy <> 'recorded', policy
