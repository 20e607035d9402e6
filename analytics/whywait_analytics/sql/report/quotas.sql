-- For the tenants that waited most: the mean GPUs allocated in each period, and the quota in its middle.
-- A parent's figures cover the tenants below it. A quota by GPU type is the sum over the types.
WITH RECURSIVE own AS (
    SELECT tenant, sum(wait_s) AS wait_s
    FROM outcomes
    WHERE trace = $trace AND policy = $policy AND gpus > 0
    GROUP BY tenant
),
limits AS (FROM quotas WHERE trace = $trace AND "user" IS NULL AND qos IS NULL AND resource IS NULL),
family (member, tenant) AS (
    SELECT tenant, tenant FROM own
    UNION
    SELECT member, parent FROM family JOIN limits USING (tenant) WHERE parent IS NOT NULL
),
shown AS (
    SELECT family.tenant, row_number() OVER (ORDER BY sum(wait_s) DESC, family.tenant) AS place
    FROM family JOIN own ON own.tenant = member
    GROUP BY family.tenant
    QUALIFY place <= $most
),
periods AS (SELECT range AS period, $origin_s + period * $step_s AS from_s FROM range($steps)),
-- Each start and end changes the level from then on, which keeps the work linear.
changes AS (
    SELECT tenant AS member, at_s // $step_s AS period, sum(change) AS change, sum(change * (at_s % $step_s)) AS early
    FROM (
        SELECT tenant, unnest([a.start_s, a.end_s]) - $origin_s AS at_s, unnest([a.gpus, -a.gpus]) AS change
        FROM allocations AS a JOIN jobs AS j USING (job_id)
        WHERE a.trace = $trace AND j.trace = $trace AND policy = $policy AND a.gpus > 0 AND node IS NOT NULL
    )
    GROUP BY ALL
),
in_force AS (
    SELECT tenant, period, coalesce(sum(gpus) FILTER (gpu_type IS NULL), sum(gpus)) AS quota_gpus
    FROM (
        SELECT tenant, period, gpu_type, min(gpus) AS gpus
        FROM limits, (SELECT period, from_s + $step_s // 2 AS at_s FROM periods)
        WHERE coalesce(from_s <= at_s, true) AND coalesce(at_s < until_s, true)
        GROUP BY ALL
    )
    GROUP BY ALL
)
SELECT
    tenant, from_s, from_s + $step_s AS until_s,
    abs(round(
        sum(coalesce(change, 0)) OVER (PARTITION BY tenant ORDER BY period) - coalesce(early, 0) / $step_s, 2
    )) AS allocated_gpus,
    quota_gpus
FROM shown CROSS JOIN periods
LEFT JOIN (
    SELECT tenant, period, sum(change) AS change, sum(early) AS early FROM changes JOIN family USING (member) GROUP BY ALL
) USING (tenant, period)
LEFT JOIN in_force USING (tenant, period)
ORDER BY place, from_s
