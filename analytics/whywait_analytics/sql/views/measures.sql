-- The measures by which scheduling papers compare policies.

-- Unlike `greatest`, it keeps a null, and it is faster.
CREATE OR REPLACE MACRO internal.at_least(x, bound) AS CASE WHEN x < bound THEN bound ELSE x END;

-- Times count as at least 10 s, or the ratios would be about the shortest jobs alone.
-- On an equal share of the cluster, a job that asks for more than that share is slowed in proportion.
CREATE OR REPLACE VIEW internal.measured_outcomes AS
SELECT
    *,
    internal.at_least(stretch, 1) AS slowdown,
    CASE
        WHEN gpus > equal_share_gpus AND equal_share_gpus > 0 THEN stretch * equal_share_gpus / gpus
        WHEN gpus > 0 THEN stretch
    END AS fairness
FROM (
    SELECT *, internal.at_least(end_s - eligible_s, 10) / internal.at_least(work_s, 10) AS stretch
    FROM internal.compared_outcomes
);

CREATE OR REPLACE VIEW job_measures AS
SELECT trace, policy, job_id, tenant, gpus, compared, end_s - submit_s AS completion_s, slowdown, fairness, wait_s
FROM internal.measured_outcomes
WHERE status = 'finished';

-- Every percentile, and the tail. They are written out, since DuckDB's versions differ in how they map a list.
CREATE OR REPLACE MACRO internal.shares() AS [
    0, 0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.07, 0.08, 0.09, 0.1, 0.11, 0.12, 0.13, 0.14, 0.15, 0.16, 0.17,
    0.18, 0.19, 0.2, 0.21, 0.22, 0.23, 0.24, 0.25, 0.26, 0.27, 0.28, 0.29, 0.3, 0.31, 0.32, 0.33, 0.34, 0.35,
    0.36, 0.37, 0.38, 0.39, 0.4, 0.41, 0.42, 0.43, 0.44, 0.45, 0.46, 0.47, 0.48, 0.49, 0.5, 0.51, 0.52, 0.53,
    0.54, 0.55, 0.56, 0.57, 0.58, 0.59, 0.6, 0.61, 0.62, 0.63, 0.64, 0.65, 0.66, 0.67, 0.68, 0.69, 0.7, 0.71,
    0.72, 0.73, 0.74, 0.75, 0.76, 0.77, 0.78, 0.79, 0.8, 0.81, 0.82, 0.83, 0.84, 0.85, 0.86, 0.87, 0.88, 0.89,
    0.9, 0.91, 0.92, 0.93, 0.94, 0.95, 0.96, 0.97, 0.98, 0.99, 0.995, 0.999, 1
]::DOUBLE[];

CREATE OR REPLACE VIEW distributions AS
SELECT
    trace, policy, jobs, unnest(internal.shares()) AS share,
    unnest(completions) AS completion_s, unnest(waits) AS wait_s, unnest(slowdowns) AS slowdown
FROM (
    SELECT
        trace, policy, count(*) AS jobs,
        quantile_disc(completion_s, internal.shares()) AS completions,
        quantile_disc(wait_s, internal.shares()) AS waits,
        quantile_disc(slowdown, internal.shares()) AS slowdowns
    FROM main.job_measures
    WHERE compared
    GROUP BY trace, policy
);

CREATE OR REPLACE VIEW measures AS
SELECT
    trace, policy, oracle, speed_model, compared_jobs, left_out_jobs, mean_completion_s, makespan_s,
    mean_slowdown, max_slowdown,
    fairnesses[1] AS p10_fairness, fairnesses[2] AS p50_fairness, fairnesses[3] AS p90_fairness,
    fairnesses[4] AS p99_fairness, max_fairness, unfair_share,
    work_gpu_h, allocated_gpu_h, work_gpu_h / nullif(allocated_gpu_h, 0) AS useful_share
FROM (
    SELECT
        trace, policy,
        count(compared_end_s) AS compared_jobs,
        count(*) - count(compared_end_s) AS left_out_jobs,
        avg(compared_end_s - submit_s) AS mean_completion_s,
        max(compared_end_s) - min(CASE WHEN compared THEN submit_s END) AS makespan_s,
        avg(CASE WHEN compared THEN slowdown END) AS mean_slowdown,
        max(CASE WHEN compared THEN slowdown END) AS max_slowdown,
        quantile_cont(compared_fairness, [0.1, 0.5, 0.9, 0.99]) AS fairnesses,
        max(compared_fairness) AS max_fairness,
        avg((compared_fairness > 1.000001)::INTEGER) AS unfair_share,
        sum(gpus * work_s) / 3600 AS work_gpu_h,
        sum(allocated_gpu_s) / 3600 AS allocated_gpu_h
    FROM (
        SELECT
            *,
            CASE WHEN compared THEN end_s END AS compared_end_s,
            CASE WHEN compared THEN fairness END AS compared_fairness
        FROM internal.measured_outcomes
    )
    GROUP BY trace, policy
)
JOIN main.runs USING (trace, policy);

-- A tenant's share is its part of the tenants' quotas, each averaged over the time in which jobs arrived.
-- Unless every tenant with GPU jobs has a quota, shares are equal.
CREATE OR REPLACE VIEW internal.entitlements AS
SELECT
    trace, tenant,
    coalesce(CASE WHEN bool_and(quota IS NOT NULL) OVER everyone THEN
        quota / nullif(sum(quota) OVER everyone, 0)
    END, 1 / count(*) OVER everyone) AS entitled_share,
    bool_and(quota IS NOT NULL) OVER everyone AND sum(quota) OVER everyone > 0 AS by_quota
FROM (SELECT DISTINCT trace, tenant FROM stored.jobs WHERE gpus > 0)
LEFT JOIN (
    SELECT
        trace, tenant,
        coalesce(sum(gpu_s) FILTER (gpu_type IS NULL), sum(gpu_s)) AS quota
    FROM (
        SELECT
            trace, tenant, gpu_type,
            gpus * greatest(least(until_s, last_s) - greatest(from_s, first_s), 0) AS gpu_s
        FROM stored.quotas
        JOIN (SELECT trace, min(submit_s) AS first_s, max(submit_s) + 1 AS last_s FROM stored.jobs GROUP BY trace)
            USING (trace)
        WHERE "user" IS NULL AND qos IS NULL AND resource IS NULL
    )
    GROUP BY trace, tenant
) USING (trace, tenant)
WINDOW everyone AS (PARTITION BY trace);

-- A replay runs every job to its end, so that totals mirror demand under any policy.
-- What a policy decides is who gets GPUs while jobs are waiting for them.
CREATE OR REPLACE VIEW tenant_shares AS
SELECT
    trace, policy, tenant, by_quota, entitled_share, allocated_gpu_h,
    allocated_gpu_h / nullif(sum(allocated_gpu_h) OVER one_run, 0) AS allocated_share,
    contended_gpu_h,
    contended_gpu_h / nullif(sum(contended_gpu_h) OVER one_run, 0) AS contended_share
FROM (
    SELECT trace, policy, tenant, allocated_gpu_s / 3600 AS allocated_gpu_h, contended_gpu_s / 3600 AS contended_gpu_h
    FROM stored.tenancy
)
JOIN internal.entitlements USING (trace, tenant)
WINDOW one_run AS (PARTITION BY trace, policy);

-- Unlike `by_size`, this counts jobs that never finished, since those are the ones that starve.
CREATE OR REPLACE VIEW longest_waits AS
SELECT
    trace, policy, internal.size_class(gpus) AS job_size, min(gpus) AS fewest_gpus, max(longest_s) AS max_wait_s,
    coalesce(max(longest_cut_s) = max(longest_s) AND max(longest_s) > 0, false) AS cut_short
FROM (
    SELECT trace, policy, gpus, max(wait_s) AS longest_s, max(CASE WHEN cut_short THEN wait_s END) AS longest_cut_s
    FROM stored.outcomes
    WHERE start_s IS NOT NULL OR wait_s > 0
    GROUP BY ALL
)
GROUP BY ALL;
