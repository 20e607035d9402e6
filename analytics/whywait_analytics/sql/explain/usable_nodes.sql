-- The nodes that a job may use, and what other jobs left free on each at one moment.
-- With no moment: every such node that was ever in service.
WITH taken AS (
    SELECT node, tenant, sum(a.gpus) AS gpus, sum(a.cpus) AS cpus, sum(a.memory_gb) AS memory_gb
    FROM allocations AS a LEFT JOIN jobs AS j ON $name_holders AND j.trace = $trace AND j.job_id = a.job_id
    WHERE a.trace = $trace AND policy = $policy AND a.start_s <= $from_s AND $from_s < a.end_s AND a.job_id <> $job_id
    GROUP BY node, tenant
),
usable AS (
    SELECT node, max(gpus) AS gpus, max(cpus) AS cpus, max(memory_gb) AS memory_gb
    FROM nodes
    WHERE trace = $trace
        AND coalesce(from_s <= $from_s, true) AND coalesce($from_s < until_s, true)
        AND ($pool::TEXT IS NULL OR list_has_any(string_split(pool, '|'), string_split($pool, '|')))
        AND ($gpus = 0 OR (
            gpus > 0 AND coalesce(gpu_memory_gb >= $gpu_memory_gb, true)
            AND ($gpu_types::TEXT IS NULL OR list_contains(string_split($gpu_types, '|'), gpu_type))
        ))
    GROUP BY node
)
SELECT
    node, u.gpus,
    round(greatest(u.gpus - coalesce(sum(t.gpus), 0), 0), 3) AS free_gpus,
    u.cpus - coalesce(sum(t.cpus), 0) AS free_cpus,
    u.memory_gb - coalesce(sum(t.memory_gb), 0) AS free_memory_gb,
    list({tenant: t.tenant, gpus: t.gpus} ORDER BY t.tenant) FILTER (t.gpus > 0) AS holders
FROM usable AS u LEFT JOIN taken AS t USING (node)
GROUP BY node, u.gpus, u.cpus, u.memory_gb
ORDER BY free_gpus DESC, node
