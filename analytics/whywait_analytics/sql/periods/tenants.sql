-- The hundred tenants that waited most.
SELECT tenant, count(*) AS jobs, avg(wait_s) AS mean_wait_s, sum(wait_s) / 3600 AS wait_job_h
FROM outcomes
WHERE trace = $trace AND policy = $policy AND (gpus > 0 OR NOT $gpu_jobs_only)
    AND (start_s IS NOT NULL OR wait_s > 0) AND submit_s >= $from_s AND submit_s < $until_s
GROUP BY tenant
ORDER BY wait_job_h DESC, tenant
LIMIT 100
