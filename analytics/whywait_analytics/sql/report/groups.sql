-- For each way of grouping the jobs that tells them apart, the eight groups that waited most.
SELECT
    grouped_by, name, jobs, wait_s / jobs AS mean_wait_s, wait_s / 3600 AS wait_job_h,
    fair_share, capacity, fragmentation, ordering, unexplained,
    count(*) OVER (PARTITION BY grouped_by) AS groups
FROM (
    SELECT
        CASE grouping(o."user", pool, qos, gpu_type) WHEN 7 THEN 'user' WHEN 11 THEN 'pool' WHEN 13 THEN 'qos' ELSE 'gpu_type' END
            AS grouped_by,
        coalesce(o."user", pool, qos, gpu_type) AS name,
        count(*) AS jobs, sum(wait_s) AS wait_s,
        sum(root_fair_share_s) / nullif(sum(wait_s), 0) AS fair_share,
        sum(root_capacity_s) / nullif(sum(wait_s), 0) AS capacity,
        sum(root_fragmentation_s) / nullif(sum(wait_s), 0) AS fragmentation,
        sum(root_ordering_s) / nullif(sum(wait_s), 0) AS ordering,
        sum(root_unexplained_s) / nullif(sum(wait_s), 0) AS unexplained
    FROM outcomes AS o JOIN jobs AS j USING (trace, job_id)
    WHERE trace = $trace AND policy = $policy AND (o.gpus > 0 OR NOT $gpu_jobs_only) AND (o.start_s IS NOT NULL OR wait_s > 0)
        AND carried IS NOT TRUE
    GROUP BY GROUPING SETS ((o."user"), (pool), (qos), (gpu_type))
)
QUALIFY groups > 1 AND row_number() OVER (PARTITION BY grouped_by ORDER BY wait_s DESC, name) <= 8
ORDER BY grouped_by, wait_s DESC, name
