SELECT policy, job_size, fewest_gpus, max_wait_s, cut_short
FROM longest_waits
WHERE trace = $trace
ORDER BY fewest_gpus, policy
