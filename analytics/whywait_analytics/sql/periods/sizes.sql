SELECT
    job_size, min(gpus) AS fewest_gpus, count(*) AS jobs, avg(wait_s) AS mean_wait_s,
    avg(root_fair_share_s) AS fair_share_s, avg(root_capacity_s) AS capacity_s,
    avg(root_fragmentation_s) AS fragmentation_s, avg(root_ordering_s) AS ordering_s,
    avg(root_unexplained_s) AS unexplained_s
FROM outcomes
WHERE trace = $trace AND policy = $policy
    AND (start_s IS NOT NULL OR wait_s > 0) AND submit_s >= $from_s AND submit_s < $until_s
GROUP BY job_size
ORDER BY fewest_gpus
