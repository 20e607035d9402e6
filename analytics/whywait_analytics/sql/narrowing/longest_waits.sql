-- The longest waits of every choice are among the longest of each tenant's each size.
-- Finding the shortest of those first spares ranking every job.
WITH waited AS NOT MATERIALIZED (FROM outcomes WHERE trace = $trace AND policy = $policy AND wait_s > 0)
SELECT
    tenant, job_size, gpus > 0 OR NOT $gpu_jobs_only AS counted,
    job_id, gpus, submit_s, wait_s, cut_short, preemptions, ordering_s,
    root_fair_share_s, root_capacity_s, root_fragmentation_s, root_ordering_s, root_unexplained_s
FROM waited
JOIN (SELECT tenant, gpus, max(wait_s, $most)[-1] AS least_s FROM waited GROUP BY ALL) USING (tenant, gpus)
WHERE wait_s >= least_s
QUALIFY row_number() OVER (PARTITION BY tenant, job_size ORDER BY wait_s DESC, job_id) <= $most
ORDER BY wait_s DESC, job_id
