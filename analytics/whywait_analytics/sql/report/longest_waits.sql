SELECT job_id, tenant, gpus, wait_s, cut_short
FROM outcomes
WHERE trace = $trace AND policy = $policy AND wait_s > 0 AND (gpus > 0 OR NOT $gpu_jobs_only)
ORDER BY wait_s DESC, job_id
LIMIT 10
