-- A job that neither started nor queued has no wait, which is not a wait of zero.
SELECT
    count(*) AS jobs,
    count(CASE WHEN wait_s > 0 THEN 1 END) AS waited_jobs,
    count(CASE WHEN wait_s > 0 AND cut_short THEN 1 END) AS cut_short_jobs,
    avg(whole_wait_s) AS mean_wait_s,
    quantile_cont(whole_wait_s, 0.5) AS p50_wait_s,
    quantile_cont(whole_wait_s, 0.9) AS p90_wait_s,
    sum(wait_s) / 3600 AS job_h,
    sum(gpus * wait_s) / 3600 AS gpu_h,
    sum(overtaken_s) / nullif(sum(wait_s), 0) AS overtaken,
    sum(fair_share_gpus_free_s) / nullif(sum(fair_share_s), 0) AS gpus_free,
    sum(fair_share_pool_full_s) / nullif(sum(fair_share_s), 0) AS pool_full,
    sum(capacity_lent_s) / nullif(sum(capacity_s), 0) AS lent,
    sum(fragmentation_scattered_s) / nullif(sum(fragmentation_s), 0) AS scattered,
    sum(fragmentation_within_gpus_s) / nullif(sum(fragmentation_s), 0) AS within_gpus,
    sum(fragmentation_cpu_memory_s) / nullif(sum(fragmentation_s), 0) AS cpu_memory,
    sum(fragmentation_topology_s) / nullif(sum(fragmentation_s), 0) AS topology,
    sum(capacity_reserved_s) / nullif(sum(wait_s), 0) AS reserved,
    sum(capacity_downtime_s) / nullif(sum(wait_s), 0) AS downtime,
    sum(ordering_behind_s) / nullif(sum(wait_s), 0) AS behind,
    sum(ordering_cycle_s) / nullif(sum(wait_s), 0) AS cycle,
    sum(capacity_s - capacity_reserved_s - capacity_downtime_s) / nullif(sum(wait_s), 0) AS too_few,
    sum(ordering_check_s) / nullif(sum(wait_s), 0) AS checks,
    sum(ordering_binding_s) / nullif(sum(wait_s), 0) AS binding,
    sum(fair_share_stopped_s) / nullif(sum(wait_s), 0) AS stopped,
    sum(fragmentation_no_node_s) / nullif(sum(wait_s), 0) AS no_node,
    sum(fragmentation_s - coalesce(fragmentation_no_node_s, 0)) / nullif(sum(wait_s), 0) AS fragmented,
    sum(fair_share_s - coalesce(fair_share_stopped_s, 0)) / nullif(sum(wait_s), 0) AS limited,
    count(CASE WHEN hold_s > 0 THEN 1 END) AS held_jobs,
    sum(hold_s) / 3600 AS hold_job_h
FROM (
    SELECT *, CASE WHEN job_id NOT IN (SELECT job_id FROM jobs WHERE trace = $trace AND carried) THEN wait_s END
        AS whole_wait_s
    FROM outcomes
)
WHERE trace = $trace AND policy = $policy AND (gpus > 0 OR NOT $gpu_jobs_only)
    AND (start_s IS NOT NULL OR wait_s > 0)
