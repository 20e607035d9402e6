-- The named limits that held jobs longest. One that a QOS sets for each user or tenant counts once.
SELECT
    limit_name, limit_qos, limit_pool, limit_gpu_type, limit_flavor,
    CASE WHEN limit_qos IS NULL THEN limit_tenant END AS limit_tenant,
    CASE WHEN limit_qos IS NULL THEN limit_user END AS limit_user,
    sum(direct_job_h) AS direct_job_h
FROM by_limit
WHERE trace = $trace AND policy = $policy AND limit_name IS NOT NULL AND direct_job_h > 0
GROUP BY ALL
ORDER BY 8 DESC, 1, 2, 3, 4, 5, 6, 7
LIMIT 10
