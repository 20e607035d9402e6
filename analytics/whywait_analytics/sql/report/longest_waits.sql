SELECT
    job_id, tenant, gpus, submit_s, wait_s, cut_short, preemptions, ordering_s,
    root_fair_share_s, root_capacity_s, root_fragmentation_s, root_ordering_s, root_unexplained_s
FROM outcomes
WHERE trace = $trace AND policy = $policy AND wait_s > 0 AND (gpus > 0 OR NOT $gpu_jobs_only)
ORDER BY wait_s DESC, job_id
LIMIT $most
