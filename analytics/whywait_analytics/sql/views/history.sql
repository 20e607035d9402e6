-- The question turned round, the Philly paper's roll-up, and replays beside history.

CREATE OR REPLACE VIEW gpu_hours AS
SELECT
    trace, policy,
    sum(cluster_gpu_s) / 3600 AS cluster_gpu_h,
    sum(allocated_gpu_s) / 3600 AS allocated_gpu_h,
    sum(no_demand_gpu_s) / 3600 AS no_demand_gpu_h,
    sum(quota_gpu_s) / 3600 AS quota_gpu_h,
    sum(scattered_gpu_s + cpu_memory_gpu_s + too_few_gpu_s) / 3600 AS stranded_gpu_h,
    sum(ordering_gpu_s - unexplained_gpu_s) / 3600 AS ordering_gpu_h,
    sum(unexplained_gpu_s) / 3600 AS unexplained_gpu_h,
    sum(out_of_service_gpu_s) / 3600 AS out_of_service_gpu_h,
    sum(scattered_gpu_s) / 3600 AS scattered_gpu_h,
    sum(cpu_memory_gpu_s) / 3600 AS cpu_memory_gpu_h,
    sum(too_few_gpu_s) / 3600 AS too_few_gpu_h,
    sum(elsewhere_gpu_s) / 3600 AS elsewhere_gpu_h,
    sum(over_inventory_gpu_s) / 3600 AS over_inventory_gpu_h
FROM main.timeline
GROUP BY trace, policy;

CREATE OR REPLACE VIEW philly_split AS
SELECT
    trace, policy,
    CASE
        WHEN gpus <= 1 THEN 'up to 1 GPU'
        WHEN gpus <= 4 THEN '2-4 GPUs'
        WHEN gpus <= 8 THEN '5-8 GPUs'
        ELSE 'over 8 GPUs'
    END AS job_size,
    min(gpus) AS fewest_gpus,
    count(CASE WHEN over_quota_s > 0 THEN 1 END) AS over_quota_jobs,
    count(CASE WHEN wait_s > over_quota_s THEN 1 END) AS within_quota_jobs,
    sum(over_quota_s) / 3600 AS over_quota_job_h,
    sum(wait_s - over_quota_s) / 3600 AS within_quota_job_h,
    sum(root_fair_share_s) / 3600 AS fair_share_job_h,
    sum(root_fragmentation_s) / 3600 AS fragmentation_job_h
FROM stored.outcomes
WHERE gpus > 0
GROUP BY ALL;

-- An export that cuts a backlog off leaves its longest waits unfinished. The finished jobs are then the lucky ones,
-- whom any replay seems to serve worse. So there all jobs are compared, by their waits up to the export.
CREATE OR REPLACE VIEW internal.paired_waits AS
SELECT
    replay.trace, replay.policy, draw, tenant, gpus, submit_s,
    coalesce(replay.wait_by_export_s, replay.wait_s) AS wait_s, history.wait_s AS recorded_s,
    replay.wait_by_export_s IS NOT NULL AS is_cut_off
FROM (
    SELECT trace, policy, 0 AS draw, job_id, wait_s, wait_by_export_s FROM stored.outcomes WHERE status = 'finished'
    UNION ALL
    SELECT trace, policy, draw, job_id, wait_s, wait_by_export_s FROM stored.drawn_outcomes
    WHERE wait_s IS NOT NULL AND NOT failed
) AS replay
JOIN (
    -- History may be stored under several names, judged by other rules. The waits are the same in each.
    -- With this condition outside, the planner would first pair every replay with every run.
    SELECT trace, job_id, tenant, gpus, submit_s, wait_s, status
    FROM stored.outcomes
    SEMI JOIN (SELECT trace, min(policy) AS policy FROM stored.runs WHERE basis <> 'replayed' GROUP BY trace)
        USING (trace, policy)
    WHERE status <> 'unrecorded' AND (trace, job_id) NOT IN (SELECT (trace, job_id) FROM stored.jobs WHERE carried)
) AS history ON history.trace = replay.trace AND history.job_id = replay.job_id
WHERE (replay.trace, replay.policy) IN (SELECT trace, policy FROM main.runs WHERE basis = 'replayed' AND NOT failed)
    AND (history.status = 'finished' OR is_cut_off);

CREATE OR REPLACE VIEW fidelity_by_group AS FROM internal.agreement('internal.paired_waits');

CREATE OR REPLACE VIEW fidelity AS
SELECT
    trace, policy, paired_jobs, mean_wait_s, recorded_mean_wait_s,
    mean_wait_s / nullif(recorded_mean_wait_s, 0) AS mean_ratio,
    waits[1] AS p50_wait_s, recorded[1] AS recorded_p50_wait_s,
    waits[2] AS p90_wait_s, recorded[2] AS recorded_p90_wait_s,
    waits[3] AS p99_wait_s, recorded[3] AS recorded_p99_wait_s,
    nullif(pearson, 'NaN') AS correlation,
    is_close, is_cut_off, draws, low_mean_wait_s, high_mean_wait_s, agreeing_tenants, agreeing_sizes, agreeing_days
FROM (
    SELECT
        trace, policy,
        count(*) AS paired_jobs,
        bool_or(is_cut_off) AS is_cut_off,
        avg(wait_s) AS mean_wait_s,
        avg(recorded_s) AS recorded_mean_wait_s,
        quantile_cont(wait_s, [0.5, 0.9, 0.99]) AS waits,
        quantile_cont(recorded_s, [0.5, 0.9, 0.99]) AS recorded,
        corr(wait_s, recorded_s) AS pearson
    FROM internal.paired_waits
    WHERE draw = 0
    GROUP BY trace, policy
)
JOIN internal.closeness('internal.paired_waits') USING (trace, policy);
