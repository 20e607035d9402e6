-- A row for every choice of tenant and job size; null is "all". All sizes means GPU jobs, as in the headline.
SELECT * EXCLUDE (counted), count(tenant) OVER (PARTITION BY job_size) AS tenants
FROM (
    SELECT
        tenant, job_size, gpus > 0 OR NOT $gpu_jobs_only AS counted,
        count(*) AS jobs,
        count(CASE WHEN wait_s > 0 THEN 1 END) AS waited_jobs,
        count(CASE WHEN wait_s > 0 AND cut_short THEN 1 END) AS cut_short_jobs,
        list_transform(quantile_cont(wait_s, [0.5, 0.9]), lambda wait: round(wait, 2)) AS percentiles_s,
        [
            sum(root_fair_share_s), sum(root_capacity_s), sum(root_fragmentation_s),
            sum(root_ordering_s), sum(root_unexplained_s)
        ] AS root_s,
        [
            sum(gpus * root_fair_share_s), sum(gpus * root_capacity_s), sum(gpus * root_fragmentation_s),
            sum(gpus * root_ordering_s), sum(gpus * root_unexplained_s)
        ]::HUGEINT[] AS gpu_s,
        [sum(fair_share_s), sum(capacity_s), sum(fragmentation_s), sum(ordering_s), sum(unexplained_s)] AS direct_s
    FROM outcomes
    WHERE trace = $trace AND policy = $policy AND (start_s IS NOT NULL OR wait_s > 0)
    GROUP BY counted, CUBE (tenant, job_size)
)
WHERE counted OR job_size IS NOT NULL
QUALIFY tenant IS NULL OR tenant IN (SELECT unnest($tenants::TEXT[]))
ORDER BY tenant, job_size
