SELECT
    *,
    (SELECT count(*) FROM excluded WHERE trace = $trace) AS excluded_jobs,
    (SELECT count(DISTINCT node) FROM nodes WHERE trace = $trace) AS nodes,
    (SELECT count(*) > 0 FROM quotas WHERE trace = $trace) AS has_quotas
FROM traces, (
    SELECT
        count(*) AS jobs,
        count(CASE WHEN gpus > 0 THEN 1 END) AS gpu_jobs,
        count(DISTINCT tenant) AS tenants,
        min(submit_s) AS first_submit_s,
        max(submit_s) AS last_submit_s,
        count(CASE WHEN eligible_s > submit_s THEN 1 END) AS deferred_jobs,
        sum(eligible_s - submit_s) / 3600 AS deferred_job_h
    FROM jobs
    WHERE trace = $trace
)
WHERE trace = $trace
