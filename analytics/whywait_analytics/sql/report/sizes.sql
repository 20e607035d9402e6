SELECT
    job_size, count(*) AS jobs,
    avg(wait_s) AS mean_wait_s,
    avg(root_fair_share_s) AS fair_share_s,
    avg(root_capacity_s) AS capacity_s,
    avg(root_fragmentation_s) AS fragmentation_s,
    avg(root_ordering_s) AS ordering_s,
    avg(root_unexplained_s) AS unexplained_s
FROM outcomes
WHERE trace = $trace AND policy = $policy AND (start_s IS NOT NULL OR wait_s > 0)
    AND job_id NOT IN (SELECT job_id FROM jobs WHERE trace = $trace AND carried)
GROUP BY job_size
ORDER BY min(gpus)
