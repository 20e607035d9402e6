-- For every choice: a period's number, then the seconds of each root cause.
SELECT tenant, job_size, list(seconds ORDER BY period) AS arrivals
FROM (
    SELECT
        tenant, job_size, gpus > 0 OR NOT $gpu_jobs_only AS counted, (submit_s - $origin_s) // $step_s AS period,
        [
            period, sum(root_fair_share_s), sum(root_capacity_s), sum(root_fragmentation_s),
            sum(root_ordering_s), sum(root_unexplained_s)
        ]::BIGINT[] AS seconds
    FROM outcomes
    WHERE trace = $trace AND policy = $policy AND wait_s > 0
    GROUP BY counted, period, CUBE (tenant, job_size)
)
WHERE (counted OR job_size IS NOT NULL) AND (tenant IS NULL OR tenant IN (SELECT unnest($tenants::TEXT[])))
GROUP BY ALL
