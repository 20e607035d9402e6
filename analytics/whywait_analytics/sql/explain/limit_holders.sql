-- The other jobs that counted against a limit at one moment, largest first.
WITH RECURSIVE family (tenant) AS (
    SELECT $limit_tenant::TEXT
    UNION
    SELECT q.tenant FROM quotas AS q JOIN family ON q.parent = family.tenant WHERE q.trace = $trace
)
SELECT
    job_id, j."user", sum(a.gpus) AS gpus,
    coalesce(sum(a.cpus), 0) AS cpus, coalesce(sum(a.memory_gb), 0) AS memory, 1 AS jobs
FROM allocations AS a JOIN jobs AS j USING (trace, job_id)
WHERE a.trace = $trace AND policy = $policy AND a.start_s <= $from_s AND $from_s < a.end_s AND job_id <> $job_id
    AND ($limit_tenant::TEXT IS NULL OR j.tenant IN (SELECT tenant FROM family))
    AND ($limit_user::TEXT IS NULL OR j."user" = $limit_user)
    AND ($limit_qos::TEXT IS NULL OR $limit_qos IN (j.qos, j.pool_qos))
    AND ($limit_pool::TEXT IS NULL OR list_contains(string_split(j.pool, '|'), $limit_pool))
    AND (
        $limit_gpu_type::TEXT IS NULL
        OR (a.node IS NULL AND j.gpu_type = $limit_gpu_type)
        OR a.node IN (SELECT node FROM nodes WHERE trace = $trace AND gpu_type = $limit_gpu_type)
    )
GROUP BY ALL
ORDER BY gpus DESC, job_id
