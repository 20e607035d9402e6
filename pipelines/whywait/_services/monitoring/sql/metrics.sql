-- Each query gives labels, and then metrics named as in ../metrics.toml. No label grows with the number of jobs.

CREATE TEMP VIEW sources AS SELECT trace, origin FROM traces;
-- A replay that failed has no figures to chart or alert on.
CREATE TEMP VIEW schedules AS
SELECT trace, origin, policy, basis FROM runs JOIN sources USING (trace) WHERE NOT failed;

CREATE TEMP MACRO waits(by_tenant) AS TABLE
UNPIVOT (
    SELECT
        trace, policy, CASE WHEN by_tenant THEN tenant END AS part,
        avg(wait_s) AS mean, quantile_cont(wait_s, 0.5) AS p50, quantile_cont(wait_s, 0.9) AS p90,
        quantile_cont(wait_s, 0.99) AS p99
    FROM internal.counted_outcomes
    WHERE counted AND (start_s IS NOT NULL OR wait_s > 0)
    GROUP BY trace, policy, part
    QUALIFY row_number() OVER (PARTITION BY trace, policy ORDER BY sum(wait_s) DESC, part) <= 20
) ON mean, p50, p90, p99 INTO NAME statistic VALUE seconds;

SELECT trace, origin, observed_until_s AS trace_end_timestamp_seconds FROM traces WHERE calendar ORDER BY ALL;

SELECT schedules.*, oracle::TEXT AS oracle, stale::TEXT AS stale, 1 AS schedule_info
FROM schedules JOIN runs USING (trace, policy) ORDER BY ALL;

SELECT schedules.*, status, count(*) AS jobs
FROM schedules JOIN outcomes USING (trace, policy) GROUP BY ALL ORDER BY ALL;

SELECT schedules.*, sum(preemptions) AS preemptions
FROM schedules JOIN outcomes USING (trace, policy) GROUP BY ALL ORDER BY ALL;

SELECT schedules.*, statistic, seconds AS wait_seconds
FROM schedules JOIN waits(false) USING (trace, policy) ORDER BY ALL;

SELECT schedules.*, part AS tenant, statistic, seconds AS tenant_wait_seconds
FROM schedules JOIN waits(true) USING (trace, policy) ORDER BY ALL;

SELECT schedules.*, cause, job_h * 3600 AS waited_job_seconds, share AS wait_cause_ratio
FROM schedules JOIN causes USING (trace, policy) ORDER BY ALL;

SELECT schedules.*, replace(state, '_gpu_h', '') AS state, hours * 3600 AS gpu_seconds
FROM schedules JOIN (
    UNPIVOT gpu_hours
    ON allocated_gpu_h, no_demand_gpu_h, quota_gpu_h, stranded_gpu_h, ordering_gpu_h, unexplained_gpu_h,
        out_of_service_gpu_h
    INTO NAME state VALUE hours
) USING (trace, policy) ORDER BY ALL;

SELECT schedules.*, allocated_gpu_h / nullif(cluster_gpu_h, 0) AS allocated_ratio
FROM schedules JOIN gpu_hours USING (trace, policy) ORDER BY ALL;

SELECT sources.*, trace NOT IN (SELECT trace FROM stored.objectives WHERE problem IS NOT NULL) AS objectives_readable
FROM sources ORDER BY ALL;

SELECT
    schedules.*, objective, measure,
    bool_and(met IS true) AS objective_met,
    bool_or(met IS false) AS objective_missed,
    max(value) FILTER (measure = 'wait') AS objective_value_seconds,
    max(value) FILTER (measure <> 'wait') AS objective_value_ratio
FROM schedules JOIN objectives USING (trace, policy)
WHERE measure IS NOT NULL GROUP BY ALL ORDER BY ALL;

SELECT
    sources.*, 'measured' AS basis,
    measured_gpu_h * 3600 AS measured_gpu_seconds,
    coverage AS measured_coverage_ratio,
    idle_gpu_h * 3600 AS measured_idle_gpu_seconds,
    idle_share AS measured_idle_ratio,
    mean_utilisation AS measured_utilisation_ratio
FROM sources JOIN utilisation USING (trace) ORDER BY ALL;

SELECT sources.*, 'measured' AS basis, tenant, idle_gpu_h * 3600 AS measured_tenant_idle_gpu_seconds
FROM sources JOIN utilisation_by_tenant USING (trace)
WHERE tenant IS NOT NULL
QUALIFY row_number() OVER (PARTITION BY trace ORDER BY idle_gpu_h DESC, tenant) <= 20 ORDER BY ALL;

SELECT trace, origin, 'measured' AS basis, max(from_s) + 3600 AS measured_end_timestamp_seconds
FROM traces JOIN utilisation_by_hour USING (trace) WHERE calendar GROUP BY ALL ORDER BY ALL;

CREATE TEMP VIEW pending AS FROM sources JOIN forecasts USING (trace) WHERE NOT outdated;

SELECT trace, origin, cause, count(*) AS pending_jobs FROM pending GROUP BY ALL ORDER BY ALL;

SELECT trace, origin, 'forecast' AS basis, statistic, seconds AS pending_wait_left_seconds
FROM (
    UNPIVOT (
        SELECT trace, origin, median(start_p50_s - at_s) AS p50, quantile_cont(start_p50_s - at_s, 0.9) AS p90
        FROM pending GROUP BY ALL
    ) ON p50, p90 INTO NAME statistic VALUE seconds
) ORDER BY ALL;
