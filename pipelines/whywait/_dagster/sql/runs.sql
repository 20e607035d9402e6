-- One row of figures per run of the connection's only trace. The waits are those of the view `causes`, which
-- is not used because making the public views takes several times as long as this query.
SELECT
    policy,
    count(*) AS jobs,
    count(*) FILTER (status = 'finished') AS finished_jobs,
    count(*) FILTER (status IN ('unschedulable', 'deadlocked', 'livelocked')) AS stranded_jobs,
    count(*) FILTER (
        wait_s IS DISTINCT FROM fair_share_s + capacity_s + fragmentation_s + ordering_s + unexplained_s
        OR wait_s IS DISTINCT FROM
            root_fair_share_s + root_capacity_s + root_fragmentation_s + root_ordering_s + root_unexplained_s
    ) AS miscounted_jobs,
    coalesce(sum(COLUMNS('^(wait_s|root_.*_s)$')) FILTER (counted), 0) AS '\1'
FROM stored.outcomes
LEFT JOIN (SELECT job_id, gpus > 0 OR max(gpus) OVER () = 0 AS counted FROM stored.jobs) USING (job_id)
GROUP BY policy
