-- The jobs submitted in a period. One that neither started nor queued has no wait.
SELECT
    count(*) AS jobs,
    count(CASE WHEN wait_s > 0 THEN 1 END) AS waited_jobs,
    count(CASE WHEN wait_s > 0 AND cut_short THEN 1 END) AS cut_short_jobs,
    avg(wait_s) AS mean_wait_s,
    quantile_cont(wait_s, 0.5) AS p50_wait_s,
    quantile_cont(wait_s, 0.9) AS p90_wait_s,
    avg(gpus) AS mean_gpus,
    avg(root_fair_share_s) AS fair_share_s,
    avg(root_capacity_s) AS capacity_s,
    avg(root_fragmentation_s) AS fragmentation_s,
    avg(root_ordering_s) AS ordering_s,
    avg(root_unexplained_s) AS unexplained_s
FROM outcomes
WHERE trace = $trace AND policy = $policy AND (gpus > 0 OR NOT $gpu_jobs_only)
    AND (start_s IS NOT NULL OR wait_s > 0) AND submit_s >= $from_s AND submit_s < $until_s
