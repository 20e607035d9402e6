SELECT * EXCLUDE (trace, policy, fewest_gpus)
FROM philly_split
WHERE trace = $trace AND policy = $policy AND over_quota_jobs + within_quota_jobs > 0
ORDER BY fewest_gpus
