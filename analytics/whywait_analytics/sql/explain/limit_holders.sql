-- The other jobs that counted against a limit at one moment, largest first.
WITH RECURSIVE family (tenant) AS (
    SELECT $limit_tenant::TEXT
    UNION
    SELECT q.tenant FROM quotas AS q JOIN family ON q.parent = family.tenant WHERE q.trace = $trace
),
-- History records a job's flavor. In a replay it is that of the nodes that it has, or is about to get.
of_flavor AS (
    SELECT job_id
    FROM attempts
    WHERE trace = $trace AND $is_history AND flavor = $limit_flavor
        AND admitted_s <= $from_s AND coalesce($from_s < end_s, true)
    UNION
    SELECT job_id
    FROM allocations
    WHERE trace = $trace AND policy = $policy AND $from_s < end_s AND node IS NOT NULL
        AND NOT $is_history AND $limit_flavor::TEXT IS NOT NULL
    GROUP BY job_id
    HAVING first(node ORDER BY start_s, node) IN (
        SELECT node FROM nodes WHERE trace = $trace AND list_contains(string_split(features, '|'), $limit_flavor)
    )
)
SELECT
    job_id, j."user", sum(a.gpus) AS gpus,
    coalesce(sum(a.cpus), 0) AS cpus, coalesce(sum(a.memory_gb), 0) AS memory, 1 AS jobs
FROM allocations AS a JOIN jobs AS j USING (trace, job_id)
WHERE a.trace = $trace AND policy = $policy AND a.start_s <= $from_s AND $from_s < a.end_s AND job_id <> $job_id
    AND ($limit_tenant::TEXT IS NULL OR j.tenant IN (SELECT tenant FROM family))
    -- While a job is admitted, its quota has a row of its own.
    AND (a.state <> 'held' OR NOT EXISTS (
        FROM allocations AS own
        WHERE own.trace = $trace AND own.policy = $policy AND own.job_id = a.job_id AND own.node IS NULL
            AND own.start_s <= $from_s AND $from_s < own.end_s
    ))
    AND ($limit_flavor::TEXT IS NULL OR job_id IN (SELECT job_id FROM of_flavor))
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
