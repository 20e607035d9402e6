-- Measurements of GPUs against history's allocations. The join is made when they or their trace are stored.

CREATE OR REPLACE MACRO internal.use_summary(dimension) AS TABLE
SELECT
    trace,
    CASE WHEN dimension = 'job' THEN job_id END AS job,
    CASE WHEN dimension <> 'trace' THEN tenant END AS part,
    sum(allocated_gpu_s) / 3600 AS allocated_gpu_h,
    sum(measured_gpu_s) / 3600 AS measured_gpu_h,
    sum(measured_gpu_s) / nullif(sum(allocated_gpu_s), 0) AS coverage,
    CASE WHEN sum(measured_gpu_s) > 0 THEN sum(idle_gpu_s) / 3600 END AS idle_gpu_h,
    sum(idle_gpu_s) / nullif(sum(measured_gpu_s), 0) AS idle_share,
    sum(busy_gpu_s) / nullif(sum(rated_gpu_s), 0) AS mean_utilisation
FROM stored.job_use
WHERE dimension <> 'job' OR job_id IS NOT NULL
GROUP BY trace, job, part;

CREATE OR REPLACE VIEW utilisation AS SELECT * EXCLUDE (job, part) FROM internal.use_summary('trace');

CREATE OR REPLACE VIEW utilisation_by_tenant AS
SELECT trace, part AS tenant, * EXCLUDE (trace, job, part) FROM internal.use_summary('tenant');

CREATE OR REPLACE VIEW utilisation_by_job AS
SELECT trace, job AS job_id, part AS tenant, * EXCLUDE (trace, job, part) FROM internal.use_summary('job');

CREATE OR REPLACE VIEW utilisation_by_hour AS
SELECT
    trace, from_s,
    measured_gpu_s / 3600 AS measured_gpu_h,
    idle_gpu_s / 3600 AS idle_gpu_h,
    busy_gpu_s / measured_gpu_s AS mean_utilisation
FROM stored.hourly_use;

CREATE OR REPLACE VIEW utilisation_notes AS SELECT trace, subject, text FROM stored.reading_notes;
