-- The nodes that a job may use, and what other jobs left free on each at one moment.
-- With no moment: every such node that was ever in service.
WITH held AS MATERIALIZED (
    SELECT job_id, node, gpus, cpus, memory_gb
    FROM allocations
    WHERE trace = $trace AND policy = $policy AND start_s <= $from_s AND $from_s < end_s AND job_id <> $job_id
),
-- As a plain join, the planner would hash every job.
holders AS (
    SELECT job_id, tenant
    FROM jobs
    WHERE $name_holders AND trace = $trace AND submit_s <= $from_s AND coalesce(job_id IN (SELECT job_id FROM held), false)
),
taken AS (
    SELECT node, tenant, sum(gpus) AS gpus, sum(cpus) AS cpus, sum(memory_gb) AS memory_gb
    FROM held LEFT JOIN holders USING (job_id)
    GROUP BY node, tenant
),
in_service AS (
    FROM nodes WHERE trace = $trace AND coalesce(from_s <= $from_s, true) AND coalesce($from_s < until_s, true)
),
usable AS (
    SELECT node, max(gpus) AS gpus, max(cpus) AS cpus, max(memory_gb) AS memory_gb
    FROM in_service
    WHERE CASE
        WHEN $reach::BIGINT IS NOT NULL THEN (node, coalesce(from_s, 0)) IN (
            SELECT (node, coalesce(from_s, 0)) FROM stored.reaches WHERE trace = $trace AND policy = $policy AND reach = $reach
        )
        -- Runs stored by 0.1 have no reaches, and their jobs no restrictions.
        ELSE ($pool::TEXT IS NULL OR list_has_any(string_split(pool, '|'), string_split($pool, '|'))) AND ($gpus = 0 OR (
            gpus > 0 AND coalesce(gpu_memory_gb >= $gpu_memory_gb, true)
            AND ($gpu_types::TEXT IS NULL OR list_has_any(string_split($gpu_types, '|'), string_split(gpu_type, '|')))
        ))
    END
    GROUP BY node
),
-- A job in a reservation keeps to it while it lasts. Any other keeps clear of those that it would run into.
spells AS (FROM reservations WHERE trace = $trace AND coalesce($from_s < until_s, true) AND $from_s IS NOT NULL),
closed AS (
    SELECT node, arg_min({name: reservation, from_s: from_s, until_s: until_s}, (from_s, reservation)) AS reservation
    FROM spells
    WHERE $reservation::TEXT IS DISTINCT FROM reservation AND coalesce(known_s <= $from_s, true)
        AND from_s < $from_s + coalesce($time_limit_s, 1) AND NOT EXISTS (FROM spells WHERE reservation = $reservation)
    GROUP BY node
)
SELECT
    node, u.gpus,
    round(greatest(u.gpus - coalesce(sum(t.gpus), 0), 0), 3) AS free_gpus,
    u.cpus - coalesce(sum(t.cpus), 0) AS free_cpus,
    u.memory_gb - coalesce(sum(t.memory_gb), 0) AS free_memory_gb,
    list({tenant: t.tenant, gpus: t.gpus} ORDER BY t.tenant) FILTER (t.gpus > 0) AS holders,
    any_value(c.reservation) AS reserved
FROM usable AS u LEFT JOIN taken AS t USING (node) LEFT JOIN closed AS c USING (node)
WHERE NOT EXISTS (FROM spells WHERE reservation = $reservation)
    OR node IN (SELECT node FROM spells WHERE reservation = $reservation AND from_s <= $from_s)
GROUP BY node, u.gpus, u.cpus, u.memory_gb
ORDER BY free_gpus DESC, node
