SELECT cause, share, job_h, gpu_share, gpu_h, direct_share, direct_job_h
FROM causes
WHERE trace = $trace AND policy = $policy
ORDER BY job_h DESC, cause
