-- Rules that need no stored table, so that the advisor can apply them too.

-- Shared steps, which are not a public interface.
CREATE SCHEMA IF NOT EXISTS internal;

CREATE OR REPLACE MACRO internal.size_class(gpus) AS
CASE
    WHEN gpus = 0 THEN 'no GPU'
    WHEN gpus < 1 THEN 'part of a GPU'
    WHEN gpus = 1 THEN '1 GPU'
    WHEN gpus <= 4 THEN '2-4 GPUs'
    WHEN gpus <= 8 THEN '5-8 GPUs'
    WHEN gpus <= 32 THEN '9-32 GPUs'
    ELSE 'over 32 GPUs'
END;

-- `pairs` has each job's recorded wait beside its wait in each draw of a replay. Two runs of a real scheduler differ
-- too, so a group of jobs agrees if its recorded mean is within a quarter of the range of the draws' means.
CREATE OR REPLACE MACRO internal.agreement(pairs) AS TABLE
SELECT
    trace, policy, grouped_by, name,
    arg_min(jobs, draw) AS paired_jobs,
    arg_min(recorded_s, draw) AS recorded_mean_wait_s,
    arg_min(wait_s, draw) AS mean_wait_s,
    min(wait_s) AS low_mean_wait_s,
    max(wait_s) AS high_mean_wait_s,
    count(*) - 1 AS draws,
    low_mean_wait_s <= 1.25 * recorded_mean_wait_s AND high_mean_wait_s >= 0.75 * recorded_mean_wait_s AS agrees
FROM (
    SELECT
        trace, policy, draw,
        CASE grouping(tenant, job_size, day) WHEN 3 THEN 'tenant' WHEN 5 THEN 'size' WHEN 6 THEN 'day' ELSE 'all' END
            AS grouped_by,
        coalesce(tenant, job_size, day::TEXT) AS name,
        sum(counted)::BIGINT AS jobs, sum(total_s) / jobs AS wait_s, sum(recorded_total_s) / jobs AS recorded_s
    FROM (
        -- One pass over the jobs, and not one for each grouping.
        SELECT
            trace, policy, draw, tenant, internal.size_class(gpus) AS job_size, submit_s // 86400 AS day,
            count(*) AS counted, sum(wait_s) AS total_s, sum(recorded_s) AS recorded_total_s
        FROM query_table(pairs)
        GROUP BY trace, policy, draw, tenant, gpus, day
    )
    GROUP BY trace, policy, draw, GROUPING SETS ((), (tenant), (job_size), (day))
)
GROUP BY ALL;

-- A replay is close if all jobs together agree, and so do tenants, sizes and days with two thirds of the wait each.
CREATE OR REPLACE MACRO internal.closeness(pairs) AS TABLE
SELECT
    trace, policy,
    max(draws) AS draws,
    max(low_s) FILTER (grouped_by = 'all') AS low_mean_wait_s,
    max(high_s) FILTER (grouped_by = 'all') AS high_mean_wait_s,
    max(share) FILTER (grouped_by = 'tenant') AS agreeing_tenants,
    max(share) FILTER (grouped_by = 'size') AS agreeing_sizes,
    max(share) FILTER (grouped_by = 'day') AS agreeing_days,
    min(share) >= 2 / 3 AS is_close
FROM (
    SELECT
        trace, policy, grouped_by, max(draws) AS draws, min(low_mean_wait_s) AS low_s, max(high_mean_wait_s) AS high_s,
        coalesce(sum(weight * agrees::INTEGER) / nullif(sum(weight), 0), 1) AS share
    FROM (SELECT *, paired_jobs * greatest(mean_wait_s, recorded_mean_wait_s) AS weight FROM internal.agreement(pairs))
    GROUP BY ALL
)
GROUP BY trace, policy;
