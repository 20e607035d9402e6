-- Five jobs a second from 300 tenants on 12,500 nodes, of which half wait.

CREATE VIEW traces AS
SELECT 'large' AS trace, 'table' AS format, 'synthetic' AS origin, '' AS credit, false AS calendar, getvariable('jobs') // 5 AS observed_until_s;

CREATE VIEW runs AS
SELECT
    'large' AS trace, policy, CASE policy WHEN 'recorded' THEN 'recorded' ELSE 'replayed' END AS basis,
    '' AS summary, false AS oracle, '' AS settings, 0 AS seed, 0.0::DOUBLE AS kernel_seconds, false AS stale
FROM unnest(getvariable('policies')) AS names (policy);

CREATE VIEW nodes AS SELECT 'large' AS trace, 'n' || range AS node, 8 AS gpus FROM range(12500);

CREATE VIEW jobs AS
SELECT
    'large' AS trace, 'job-' || range AS job_id, 't' || hash(range) % 300 AS tenant,
    1 << (hash(range, 1) % 4)::INTEGER AS gpus, range // 5 AS submit_s, submit_s AS eligible_s,
    (hash(job_id) % 7200)::BIGINT AS duration_s
FROM range(getvariable('jobs'));

CREATE VIEW outcomes AS
SELECT
    * EXCLUDE (duration_s), 'finished' AS status, false AS cut_short, duration_s AS run_s,
    greatest((hash(job_id, policy) % 20000)::BIGINT - 10000, 0) // len(policy) AS wait_s,
    submit_s + wait_s AS start_s, start_s + run_s AS end_s,
    wait_s // 3 AS fair_share_s, wait_s - fair_share_s AS capacity_s,
    fair_share_s AS root_fair_share_s, capacity_s AS root_capacity_s, fair_share_s AS over_quota_s,
    0 AS fragmentation_s, 0 AS ordering_s, 0 AS unexplained_s, 0 AS preemptions,
    run_s AS work_s, gpus * run_s AS allocated_gpu_s, 1 + hash(job_id) % 1000 / 100 AS equal_share_gpus,
    0 AS root_fragmentation_s, 0 AS root_ordering_s, 0 AS root_unexplained_s
FROM (SELECT policy FROM runs), jobs
ORDER BY policy, submit_s;

CREATE VIEW allocations AS
SELECT trace, policy, job_id, 'n' || hash(job_id) % 12500 AS node, gpus, start_s, end_s, 'running' AS state FROM outcomes;

CREATE VIEW waits AS
SELECT trace, policy, job_id, gpus AS kind, submit_s AS from_s, start_s AS until_s FROM outcomes WHERE wait_s > 0;

CREATE VIEW stretches AS
SELECT
    trace, policy, 1 << (range % 4) AS kind, range // 4 * 2 AS from_s, from_s + 2 AS until_s,
    ['capacity', 'fragmentation', 'unexplained'][1 + range % 3] AS cause, cause AS root_cause
FROM runs, range(getvariable('jobs') * 2 // 5);

CREATE VIEW quotas AS SELECT 'large' AS trace, 't' || range AS tenant, 400 AS gpus FROM range(300);

CREATE VIEW timeline AS
SELECT
    trace, policy, (getvariable('jobs') // 5 + 20000) // 360 AS step, range * step AS from_s, from_s + step AS until_s,
    100000 * step AS cluster_gpu_s, 70000 * step AS allocated_gpu_s, 30000 * step AS no_demand_gpu_s,
    0 AS quota_gpu_s, 0 AS scattered_gpu_s, 0 AS cpu_memory_gpu_s, 0 AS too_few_gpu_s, 0 AS ordering_gpu_s,
    0 AS out_of_service_gpu_s, step AS waiting_fair_share_job_s, step AS waiting_capacity_job_s,
    0 AS waiting_fragmentation_job_s, 0 AS waiting_ordering_job_s, 0 AS waiting_unexplained_job_s
FROM runs, range(360);

CREATE VIEW tenancy AS
SELECT trace, policy, 't' || range AS tenant, range AS allocated_gpu_s, range AS contended_gpu_s, 0.1 AS peak_share
FROM runs, range(300);

CREATE VIEW studies AS SELECT '' AS trace, '' AS kind, '' AS name, false AS stale WHERE false;
