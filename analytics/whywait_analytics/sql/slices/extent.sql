SELECT
    count(*) AS jobs,
    count(CASE WHEN gpus > 0 THEN 1 END) AS gpu_jobs,
    count(DISTINCT tenant) AS tenants,
    min(submit_s) AS first_submit_s,
    max(submit_s) AS last_submit_s,
    count(CASE WHEN eligible_s > submit_s THEN 1 END) AS deferred_jobs,
    sum(eligible_s - submit_s) / 3600 AS deferred_job_h
FROM outcomes
WHERE trace = $trace AND policy = $policy
