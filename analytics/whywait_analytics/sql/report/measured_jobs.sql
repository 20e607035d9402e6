SELECT * EXCLUDE (trace)
FROM utilisation_by_job
WHERE trace = $trace AND idle_gpu_h > 0
ORDER BY idle_gpu_h DESC, job_id
LIMIT 10
