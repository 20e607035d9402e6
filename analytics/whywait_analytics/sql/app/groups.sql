-- Each tenant, user or pool. A job that may use several pools counts in each. The figures are of its GPU jobs,
-- or of all its jobs if it has none of those.
SELECT
    name, gpu_jobs, count(*) AS jobs, avg(whole_wait_s) AS mean_wait_s, quantile_cont(whole_wait_s, 0.9) AS p90_wait_s,
    sum(wait_s) / 3600 AS wait_job_h,
    sum(root_fair_share_s) / nullif(sum(wait_s), 0) AS fair_share,
    sum(root_capacity_s) / nullif(sum(wait_s), 0) AS capacity,
    sum(root_fragmentation_s) / nullif(sum(wait_s), 0) AS fragmentation,
    sum(root_ordering_s) / nullif(sum(wait_s), 0) AS ordering,
    sum(root_unexplained_s) / nullif(sum(wait_s), 0) AS unexplained
FROM (
    SELECT *, bool_or(gpus > 0) OVER (PARTITION BY name) AS gpu_jobs
    FROM (
        SELECT
            unnest(CASE $kind WHEN 'tenant' THEN [o.tenant] WHEN 'user' THEN [o."user"] ELSE string_split(j.pool, '|') END)
                AS name,
            o.gpus, o.start_s, wait_s, CASE WHEN carried IS NOT TRUE THEN wait_s END AS whole_wait_s,
            root_fair_share_s, root_capacity_s, root_fragmentation_s, root_ordering_s, root_unexplained_s
        FROM outcomes AS o JOIN jobs AS j USING (trace, job_id)
        WHERE trace = $trace AND policy = $policy
    )
    WHERE contains(lower(name), lower($text))
)
WHERE (gpus > 0 OR NOT gpu_jobs) AND (start_s IS NOT NULL OR wait_s > 0)
GROUP BY name, gpu_jobs
