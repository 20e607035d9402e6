-- The objectives file against each schedule.

CREATE OR REPLACE MACRO internal.overlap(a_from, a_until, b_from, b_until) AS
greatest(least(a_until, b_until) - greatest(a_from, b_from), 0);

CREATE OR REPLACE VIEW objectives AS
WITH goals AS (
    -- A period ends with the trace, so a replay's last jobs draining away do not count as low allocation.
    SELECT
        o.*, policy, basis, format, has_gpu_jobs,
        CASE WHEN measure = 'measured_utilisation' THEN 3600 ELSE 1 END AS grain_s,
        greatest(first_s, (observed_until_s - last_s) // grain_s * grain_s) AS from_s,
        observed_until_s AS until_s
    FROM stored.objectives AS o
    JOIN stored.runs USING (trace)
    JOIN stored.traces USING (trace)
    LEFT JOIN (
        SELECT trace, min(submit_s) AS first_s, max(gpus) > 0 AS has_gpu_jobs FROM stored.jobs GROUP BY trace
    ) USING (trace)
),
chosen AS NOT MATERIALIZED (
    SELECT
        g.trace, g.policy, g.position, g.measure, g.percentile, g.at_most, g.from_s, g.until_s,
        CASE WHEN g.tenant = '*' THEN o.tenant END AS part,
        o.status, o.eligible_s, o.start_s, o.end_s, o.preemptions,
        o.cut_short OR o.start_s IS NULL AS is_open,
        -- A job that can never start will pass any limit.
        CASE WHEN o.status IN ('unschedulable', 'deadlocked', 'livelocked')
            THEN greatest(o.wait_s, g.until_s - o.eligible_s, g.at_most + 1) ELSE o.wait_s
        END AS wait_s
    FROM goals AS g
    JOIN stored.outcomes AS o ON o.trace = g.trace AND o.policy = g.policy
    -- The join by id is dear, and only a tier needs it.
    LEFT JOIN (
        FROM stored.jobs WHERE trace IN (SELECT trace FROM stored.objectives WHERE qos IS NOT NULL OR priority IS NOT NULL)
    ) AS j ON j.trace = o.trace AND j.job_id = o.job_id
    WHERE g.measure IN ('wait', 'preemption') AND coalesce(g.tenant, '*') IN ('*', o.tenant)
        AND (g.qos IS NULL OR g.qos = j.qos) AND (g.priority IS NULL OR g.priority = j.priority)
        AND (o.gpus > 0 OR NOT g.has_gpu_jobs)
),
found AS (
    -- An open wait counts once it has passed the limit. Before that it could go either way.
    SELECT
        trace, policy, position, part,
        list_sort(list(wait_s))[ceil(round(min(percentile) * count(*) / 100, 6))::BIGINT] AS amount,
        count(*) AS jobs,
        count(CASE WHEN is_open THEN 1 END) AS open_jobs
    FROM chosen
    WHERE measure = 'wait' AND (NOT is_open OR wait_s > at_most)
        AND (status = 'pending' OR greatest(start_s, eligible_s + wait_s) >= from_s)
    GROUP BY trace, policy, position, part
    UNION ALL BY NAME
    SELECT trace, policy, position, part, avg((preemptions > 0)::INTEGER) AS amount, count(*) AS jobs
    FROM chosen
    WHERE measure = 'preemption' AND start_s IS NOT NULL AND coalesce(end_s, until_s) >= from_s
    GROUP BY trace, policy, position, part
    UNION ALL BY NAME
    SELECT trace, policy, position, sum(gpus * internal.overlap(start_s, end_s, from_s, until_s)) AS amount
    FROM goals JOIN stored.allocations USING (trace, policy)
    WHERE measure = 'allocation' AND node IS NOT NULL
    GROUP BY trace, policy, position
    UNION ALL BY NAME
    SELECT
        trace, policy, position,
        sum(
            (scattered_gpu_s + cpu_memory_gpu_s + too_few_gpu_s)
            * internal.overlap(t.from_s, t.until_s, g.from_s, g.until_s) / (t.until_s - t.from_s)
        ) AS amount
    FROM goals AS g JOIN stored.timeline AS t USING (trace, policy)
    WHERE measure = 'fragmentation'
    GROUP BY trace, policy, position
    UNION ALL BY NAME
    SELECT trace, policy, position, sum(busy_gpu_s) / sum(measured_gpu_s) AS amount, sum(measured_gpu_s) AS seen_gpu_s
    FROM goals AS g JOIN stored.hourly_use AS h USING (trace)
    WHERE measure = 'measured_utilisation' AND basis <> 'replayed' AND h.from_s + 3600 > g.from_s
    GROUP BY trace, policy, position
),
in_service AS (
    SELECT
        trace, policy, position,
        nullif(sum(gpus * internal.overlap(n.from_s, n.until_s, g.from_s, g.until_s)), 0) AS gpu_s
    FROM goals AS g JOIN stored.nodes AS n USING (trace)
    GROUP BY trace, policy, position
),
judged AS (
    SELECT
        *,
        CASE WHEN seen_gpu_s < gpu_s THEN
            printf('Measurements cover %.0f%% of the GPU time in this period.', floor(100 * seen_gpu_s / gpu_s))
        END AS covered,
        CASE
            WHEN problem IS NOT NULL THEN problem
            WHEN measure IN ('wait', 'preemption') AND amount IS NULL
                THEN 'No job that it covers started in this period, or waited past the limit. `whywait check` finds a misspelt name.'
            WHEN measure = 'preemption' AND basis <> 'replayed' AND format NOT IN ('slurm', 'kubernetes')
                THEN 'This format does not record preemption.'
            WHEN measure IN ('wait', 'preemption') THEN NULL
            WHEN gpu_s IS NULL THEN 'No GPU was in service in this period.'
            WHEN measure <> 'measured_utilisation' THEN NULL
            WHEN basis = 'replayed' THEN 'A replay has no measurements.'
            WHEN amount IS NULL THEN 'No GPU was measured in this period. Add measurements with `whywait utilisation`.'
            WHEN seen_gpu_s < gpu_s / 2 THEN covered || ' Half is needed: add more, or shorten `last`.'
        END AS obstacle,
        CASE
            WHEN obstacle IS NOT NULL THEN NULL
            WHEN measure IN ('allocation', 'fragmentation') THEN round(coalesce(amount, 0) / gpu_s, 9)
            ELSE round(amount, 9)
        END AS value
    FROM goals
    LEFT JOIN found USING (trace, policy, position)
    LEFT JOIN in_service USING (trace, policy, position)
)
SELECT
    trace, policy, basis, position, objective, measure, coalesce(part, nullif(tenant, '*')) AS tenant,
    replace(description, ' of each tenant', coalesce(' of tenant ' || part, ' of each tenant')) AS description,
    from_s, until_s, jobs, value, at_least, at_most,
    value BETWEEN coalesce(at_least, 0) AND at_most AS met,
    coalesce(
        obstacle, covered,
        CASE WHEN open_jobs > 0 THEN printf('Waits that had not ended in a start, counted as far as they went: %d.', open_jobs) END
    ) AS note
FROM judged;
