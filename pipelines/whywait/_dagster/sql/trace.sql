-- One row of figures about the connection's only trace.
SELECT
    count(*) AS jobs,
    count(DISTINCT tenant) AS tenants,
    count(*) FILTER (gpus > 0) AS gpu_jobs,
    count(*) - count(DISTINCT job_id) AS repeated_ids,
    (SELECT count(DISTINCT node) FROM stored.nodes) AS nodes,
    (SELECT list(subject || ': ' || text) FROM stored.assumptions) AS assumptions,
    (
        SELECT list(jobs || ' jobs: ' || reason ORDER BY jobs DESC, reason)
        FROM (SELECT reason, count(*) AS jobs FROM stored.excluded GROUP BY reason)
    ) AS exclusions
FROM stored.jobs
