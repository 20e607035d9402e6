-- The twelve tenants that waited most, then all the others as one row with no name.
SELECT
    CASE WHEN place <= 12 THEN tenant END AS tenant,
    count(*) AS tenants,
    sum(jobs) AS jobs,
    sum(wait_job_h) AS wait_job_h,
    sum(fair_share_job_h) AS fair_share_job_h,
    sum(capacity_job_h) AS capacity_job_h,
    sum(fragmentation_job_h) AS fragmentation_job_h,
    sum(ordering_job_h) AS ordering_job_h,
    sum(unexplained_job_h) AS unexplained_job_h
FROM (
    SELECT *, row_number() OVER (ORDER BY wait_job_h DESC, tenant) AS place
    FROM by_tenant
    WHERE trace = $trace AND policy = $policy
)
GROUP BY 1
ORDER BY min(place)
