-- A row for every choice of tenant and job size; null is "all". All sizes means GPU jobs, as in the headline.
-- Jobs are summed once, by their GPUs. Only the percentiles need every job for every choice.
WITH chosen AS NOT MATERIALIZED (
    SELECT *, gpus > 0 OR NOT $gpu_jobs_only AS counted
    FROM outcomes
    WHERE trace = $trace AND policy = $policy AND (start_s IS NOT NULL OR wait_s > 0)
),
alike AS (
    SELECT
        tenant, gpus, counted, internal.size_class(gpus) AS job_size, count(*) AS jobs,
        count(CASE WHEN wait_s > 0 THEN 1 END) AS waited_jobs,
        count(CASE WHEN wait_s > 0 AND cut_short THEN 1 END) AS cut_short_jobs,
        sum(COLUMNS('^(root_)?(fair_share|capacity|fragmentation|ordering|unexplained)_s\b'))
    FROM chosen
    GROUP BY tenant, gpus, counted
),
sums AS (
    SELECT
        tenant, job_size, counted,
        sum(jobs) AS jobs, sum(waited_jobs) AS waited_jobs, sum(cut_short_jobs) AS cut_short_jobs,
        [
            sum(root_fair_share_s), sum(root_capacity_s), sum(root_fragmentation_s),
            sum(root_ordering_s), sum(root_unexplained_s)
        ] AS root_s,
        [
            sum(gpus * root_fair_share_s), sum(gpus * root_capacity_s), sum(gpus * root_fragmentation_s),
            sum(gpus * root_ordering_s), sum(gpus * root_unexplained_s)
        ]::HUGEINT[] AS gpu_s,
        [sum(fair_share_s), sum(capacity_s), sum(fragmentation_s), sum(ordering_s), sum(unexplained_s)] AS direct_s,
        count(DISTINCT tenant) AS tenants
    FROM alike
    GROUP BY counted, CUBE (tenant, job_size)
),
percentiles AS (
    SELECT tenant, job_size, counted, quantile_cont(wait_s, [0.5, 0.9]) AS waits
    FROM chosen
    GROUP BY counted, CUBE (tenant, job_size)
)
SELECT
    s.tenant, s.job_size, jobs, waited_jobs, cut_short_jobs, [round(waits[1], 2), round(waits[2], 2)] AS percentiles_s,
    root_s, gpu_s, direct_s, tenants
FROM sums AS s
JOIN percentiles AS p
    ON p.counted = s.counted AND p.tenant IS NOT DISTINCT FROM s.tenant AND p.job_size IS NOT DISTINCT FROM s.job_size
WHERE (s.counted OR s.job_size IS NOT NULL) AND (s.tenant IS NULL OR s.tenant IN (SELECT unnest($tenants::TEXT[])))
ORDER BY s.tenant, s.job_size
