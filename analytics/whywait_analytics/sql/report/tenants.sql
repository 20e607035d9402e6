-- The twelve tenants that waited most, then all the others as one row with no name.
SELECT
    CASE WHEN place <= 12 THEN tenant END AS tenant,
    count(*) AS tenants,
    sum(jobs) AS jobs,
    sum(wait_s) / 3600 AS wait_job_h,
    sum(fair_share_s) / 3600 AS fair_share_job_h,
    sum(capacity_s) / 3600 AS capacity_job_h,
    sum(fragmentation_s) / 3600 AS fragmentation_job_h,
    sum(ordering_s) / 3600 AS ordering_job_h,
    sum(unexplained_s) / 3600 AS unexplained_job_h
FROM (
    SELECT
        tenant, count(*) AS jobs, sum(wait_s) AS wait_s,
        row_number() OVER (ORDER BY sum(wait_s) DESC, tenant) AS place,
        sum(root_fair_share_s) AS fair_share_s, sum(root_capacity_s) AS capacity_s,
        sum(root_fragmentation_s) AS fragmentation_s, sum(root_ordering_s) AS ordering_s,
        sum(root_unexplained_s) AS unexplained_s
    FROM outcomes
    WHERE trace = $trace AND policy = $policy AND (gpus > 0 OR NOT $gpu_jobs_only)
        AND (start_s IS NOT NULL OR wait_s > 0)
    GROUP BY tenant
)
GROUP BY 1
ORDER BY min(place)
