-- Waits summed up.

-- Headlines count GPU jobs; a trace that has none counts all its jobs.
CREATE OR REPLACE VIEW internal.counted_outcomes AS
SELECT *, gpus > 0 OR trace IN (SELECT trace FROM stored.jobs GROUP BY trace HAVING max(gpus) = 0) AS counted
FROM main.outcomes;

-- Unfinished jobs are few, so looking them up is cheaper than counting each job's finishes.
-- As a join, the planner would hash the large side.
CREATE OR REPLACE VIEW internal.compared_outcomes AS
SELECT
    *,
    (trace, job_id) NOT IN (SELECT (trace, job_id) FROM internal.left_out_jobs)
        AND (trace, policy) NOT IN (SELECT (trace, policy) FROM internal.failed_runs) AS compared
FROM internal.counted_outcomes;

CREATE OR REPLACE MACRO internal.summary(source, dimension, every_job) AS TABLE
SELECT
    trace, policy, part, fewest_gpus, jobs, compared_jobs,
    jobs - compared_jobs AS left_out_jobs,
    unfinished_jobs, cut_short_jobs,
    mean_wait_s, waits[1] AS p50_wait_s, waits[2] AS p90_wait_s, waits[3] AS p99_wait_s, max_wait_s,
    mean_completion_s,
    completions[1] AS p50_completion_s, completions[2] AS p90_completion_s, completions[3] AS p99_completion_s,
    wait_job_h, wait_gpu_h,
    fair_share_job_h, capacity_job_h, fragmentation_job_h, ordering_job_h, unexplained_job_h,
    fair_share_s, capacity_s, fragmentation_s, ordering_s, unexplained_s
FROM (
    SELECT
        trace, policy, part,
        min(gpus) AS fewest_gpus,
        count(*) AS jobs,
        count(compared_wait_s) AS compared_jobs,
        count(CASE WHEN status <> 'finished' THEN 1 END) AS unfinished_jobs,
        count(CASE WHEN cut_short AND wait_s > 0 THEN 1 END) AS cut_short_jobs,
        avg(compared_wait_s) AS mean_wait_s,
        quantile_cont(compared_wait_s, [0.5, 0.9, 0.99]) AS waits,
        max(compared_wait_s) AS max_wait_s,
        avg(compared_completion_s) AS mean_completion_s,
        quantile_cont(compared_completion_s, [0.5, 0.9, 0.99]) AS completions,
        sum(weight * wait_s) / 3600 AS wait_job_h,
        sum(gpus * wait_s) / 3600 AS wait_gpu_h,
        sum(weight * root_fair_share_s) / 3600 AS fair_share_job_h,
        sum(weight * root_capacity_s) / 3600 AS capacity_job_h,
        sum(weight * root_fragmentation_s) / 3600 AS fragmentation_job_h,
        sum(weight * root_ordering_s) / 3600 AS ordering_job_h,
        sum(weight * root_unexplained_s) / 3600 AS unexplained_job_h,
        avg(CASE WHEN compared THEN root_fair_share_s END) AS fair_share_s,
        avg(CASE WHEN compared THEN root_capacity_s END) AS capacity_s,
        avg(CASE WHEN compared THEN root_fragmentation_s END) AS fragmentation_s,
        avg(CASE WHEN compared THEN root_ordering_s END) AS ordering_s,
        avg(CASE WHEN compared THEN root_unexplained_s END) AS unexplained_s
    FROM (
        SELECT
            *,
            dimension AS part,
            (counted OR every_job)::INTEGER AS weight,
            CASE WHEN compared THEN wait_s END AS compared_wait_s,
            CASE WHEN compared THEN end_s - submit_s END AS compared_completion_s
        FROM query_table(source)
    )
    GROUP BY trace, policy, part
);

CREATE OR REPLACE VIEW by_policy AS
SELECT trace, policy, basis, oracle, summary.* EXCLUDE (trace, policy, part, fewest_gpus), failed
FROM internal.summary('internal.compared_outcomes', NULL::TEXT, false) AS summary
JOIN main.runs USING (trace, policy);

CREATE OR REPLACE VIEW by_tenant AS
SELECT trace, policy, part AS tenant, * EXCLUDE (trace, policy, part, fewest_gpus)
FROM internal.summary('internal.compared_outcomes', tenant, false);

CREATE OR REPLACE VIEW by_size AS
SELECT trace, policy, part AS job_size, * EXCLUDE (trace, policy, part)
FROM internal.summary('internal.compared_outcomes', job_size, true);

CREATE OR REPLACE VIEW internal.described_outcomes AS
SELECT o.*, j.pool, j.qos, j.gpu_type
FROM internal.compared_outcomes AS o JOIN stored.jobs AS j USING (trace, job_id);

CREATE OR REPLACE VIEW by_user AS
SELECT trace, policy, part AS "user", * EXCLUDE (trace, policy, part, fewest_gpus)
FROM internal.summary('internal.compared_outcomes', "user", false);

CREATE OR REPLACE VIEW by_pool AS
SELECT trace, policy, part AS pool, * EXCLUDE (trace, policy, part, fewest_gpus)
FROM internal.summary('internal.described_outcomes', pool, false);

CREATE OR REPLACE VIEW by_qos AS
SELECT trace, policy, part AS qos, * EXCLUDE (trace, policy, part, fewest_gpus)
FROM internal.summary('internal.described_outcomes', qos, false);

CREATE OR REPLACE VIEW by_gpu_type AS
SELECT trace, policy, part AS gpu_type, * EXCLUDE (trace, policy, part, fewest_gpus)
FROM internal.summary('internal.described_outcomes', gpu_type, false);

CREATE OR REPLACE VIEW by_limit AS
SELECT
    trace, policy, limit_name, limit_tenant, limit_user, limit_qos, limit_pool, limit_gpu_type, limit_flavor,
    limit_rule, limit_resource, limit_minutes,
    CASE WHEN trace IN (SELECT trace FROM stored.jobs WHERE gpus > 0) THEN gpu_job_wait_s ELSE wait_s END / 3600
        AS direct_job_h,
    wait_s / 3600 AS all_jobs_direct_job_h
FROM stored.limit_waits;

CREATE OR REPLACE VIEW causes AS
SELECT
    trace, policy, cause, job_h, gpu_h, direct_job_h,
    job_h / nullif(all_job_h, 0) AS share,
    gpu_h / nullif(all_gpu_h, 0) AS gpu_share,
    direct_job_h / nullif(all_job_h, 0) AS direct_share
FROM (
    SELECT
        trace, policy,
        sum(wait_s) / 3600 AS all_job_h,
        sum(gpus * wait_s) / 3600 AS all_gpu_h,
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
    FROM internal.counted_outcomes
    WHERE counted
    GROUP BY trace, policy
);
