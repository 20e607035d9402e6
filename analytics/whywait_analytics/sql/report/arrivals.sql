-- Each job's whole wait counts in the period in which it was submitted.
SELECT
    $origin_s + (submit_s - $origin_s) // $step_s * $step_s AS from_s,
    from_s + $step_s AS until_s,
    sum(root_fair_share_s) / 3600 AS fair_share_job_h,
    sum(root_capacity_s) / 3600 AS capacity_job_h,
    sum(root_fragmentation_s) / 3600 AS fragmentation_job_h,
    sum(root_ordering_s) / 3600 AS ordering_job_h,
    sum(root_unexplained_s) / 3600 AS unexplained_job_h
FROM outcomes
WHERE trace = $trace AND policy = $policy AND wait_s > 0 AND (gpus > 0 OR NOT $gpu_jobs_only)
GROUP BY from_s
ORDER BY from_s
