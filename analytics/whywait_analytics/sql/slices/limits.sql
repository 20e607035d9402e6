-- As report/limits.sql, from single jobs' timelines. A schedule that has kept only some of those gives no rows.
SELECT
    limit_name, limit_qos, limit_pool, limit_gpu_type, limit_flavor,
    CASE WHEN limit_qos IS NULL THEN limit_tenant END AS limit_tenant,
    CASE WHEN limit_qos IS NULL THEN limit_user END AS limit_user,
    sum(least(w.until_s, s.until_s) - greatest(w.from_s, s.from_s)) / 3600 AS direct_job_h
FROM stored.waits AS w
JOIN stored.stretches AS s ON s.kind = w.kind AND s.from_s < w.until_s AND w.from_s < s.until_s
WHERE w.trace = $trace AND w.policy = $policy AND s.trace = $trace AND s.policy = $policy
    AND s.cause = 'fair_share' AND limit_name IS NOT NULL
    AND w.job_id IN (
        SELECT job_id FROM outcomes
        WHERE trace = $trace AND policy = $policy AND fair_share_s > 0 AND (gpus > 0 OR NOT $gpu_jobs_only)
    )
    AND NOT EXISTS (FROM notes WHERE trace = $trace AND policy = $policy AND subject = 'evidence')
GROUP BY ALL
HAVING direct_job_h > 0
ORDER BY 8 DESC, 1, 2, 3, 4, 5, 6, 7
LIMIT 10
