SELECT
    cause,
    job_h / nullif(sum(job_h) OVER (), 0) AS share, job_h,
    gpu_h / nullif(sum(gpu_h) OVER (), 0) AS gpu_share, gpu_h,
    direct_job_h / nullif(sum(job_h) OVER (), 0) AS direct_share, direct_job_h
FROM (
    SELECT
        unnest(['fair_share', 'capacity', 'fragmentation', 'ordering', 'unexplained']) AS cause,
        unnest([
            sum(root_fair_share_s), sum(root_capacity_s), sum(root_fragmentation_s),
            sum(root_ordering_s), sum(root_unexplained_s)
        ]) / 3600 AS job_h,
        unnest([
            sum(gpus * root_fair_share_s), sum(gpus * root_capacity_s), sum(gpus * root_fragmentation_s),
            sum(gpus * root_ordering_s), sum(gpus * root_unexplained_s)
        ]) / 3600 AS gpu_h,
        unnest([
            sum(fair_share_s), sum(capacity_s), sum(fragmentation_s), sum(ordering_s), sum(unexplained_s)
        ]) / 3600 AS direct_job_h
    FROM outcomes
    WHERE trace = $trace AND policy = $policy AND (gpus > 0 OR NOT $gpu_jobs_only)
)
ORDER BY job_h DESC, cause
