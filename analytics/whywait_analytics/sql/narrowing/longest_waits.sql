-- The longest waits of every choice are among the longest of each tenant's each size.
SELECT
    tenant, job_size, gpus > 0 OR NOT $gpu_jobs_only AS counted,
    job_id, gpus, submit_s, wait_s, cut_short, preemptions, ordering_s,
    root_fair_share_s, root_capacity_s, root_fragmentation_s, root_ordering_s, root_unexplained_s
FROM outcomes
WHERE trace = $trace AND policy = $policy AND wait_s > 0
QUALIFY row_number() OVER (PARTITION BY tenant, job_size ORDER BY wait_s DESC, job_id) <= $most
ORDER BY wait_s DESC, job_id
