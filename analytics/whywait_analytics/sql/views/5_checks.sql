-- Four questions to put to any schedule.

-- Every change in what a tenant holds or has waiting, and in the cluster's size (tenant null).
-- GPUs are counted in thousandths, so that running totals are exact.
CREATE OR REPLACE VIEW internal.changes AS
SELECT
    trace, policy, tenant, unnest([a.start_s, a.end_s]) AS at_s,
    unnest([1, -1]) * round(a.gpus * 1000)::BIGINT AS held, 0 AS waiting, 0 AS installed
FROM stored.allocations AS a JOIN stored.jobs USING (trace, job_id)
WHERE a.node IS NOT NULL AND a.gpus > 0
UNION ALL
SELECT trace, policy, tenant, unnest([from_s, until_s]), 0, unnest([1, -1]), 0
FROM stored.waits JOIN stored.jobs USING (trace, job_id)
WHERE gpus > 0
UNION ALL
SELECT trace, policy, NULL, unnest([coalesce(from_s, -(1::BIGINT << 40)), until_s]), 0, 0, unnest([1000, -1000]) * gpus
FROM stored.nodes JOIN stored.runs USING (trace);

-- Running totals are slow in SQL, so a large trace is looked at only every step_s seconds, which keeps
-- them to about 100,000 rows. The state at each such moment is exact.
CREATE OR REPLACE VIEW internal.steps AS
SELECT
    trace,
    CASE WHEN count(*) <= 25000 THEN 1 ELSE
        1 + (max(submit_s) - min(submit_s)) // greatest(100000 // count(DISTINCT tenant), 200)
    END AS step_s
FROM stored.jobs
GROUP BY trace;

-- Between two of a tenant's own changes, others waited if the cluster's total of waiting
-- grew by more than the tenant's own did.
CREATE OR REPLACE VIEW tenant_peaks AS
SELECT
    trace, policy, tenant,
    max(CASE WHEN others_waited THEN holds / cluster ELSE 0 END) AS peak_share,
    max(CASE WHEN others_waited THEN holds / 1000 ELSE 0 END) AS peak_gpus,
    max(step_s) AS step_s
FROM (
    SELECT
        trace, policy, tenant, cluster, step_s,
        sum(held) OVER own AS holds,
        lead(waited) OVER own - waited > sum(waiting) OVER own * (lead(tick) OVER own - tick)
            AND cluster > 0 AS others_waited
    FROM (
        SELECT
            *,
            -- Jobs outlast retired nodes, and history can exceed the inventory.
            greatest(sum(installed) OVER everyone, sum(held) OVER everyone)::BIGINT AS cluster,
            (tick * sum(waiting) OVER everyone - sum(waiting * tick) OVER everyone)::BIGINT AS waited
        FROM (
            SELECT
                trace, policy, tenant, step_s, ceil(at_s / step_s)::BIGINT AS tick,
                sum(held)::BIGINT AS held, sum(waiting)::BIGINT AS waiting, sum(installed)::BIGINT AS installed
            FROM internal.changes JOIN internal.steps USING (trace)
            WHERE at_s IS NOT NULL
            GROUP BY ALL
        )
        WINDOW everyone AS (PARTITION BY trace, policy ORDER BY tick)
    )
    WINDOW own AS (PARTITION BY trace, policy, tenant ORDER BY tick ROWS UNBOUNDED PRECEDING)
)
WHERE tenant IS NOT NULL
GROUP BY trace, policy, tenant;

-- A whole number from the [preemption] table of a policy's TOML.
CREATE OR REPLACE MACRO internal.preemption_setting(settings, name) AS
try_cast(regexp_extract(settings, '(?m)^\[preemption\](?:\n(?:[^\[\n].*)?)*?\n' || name || ' = (\d+)', 1) AS BIGINT);

CREATE OR REPLACE VIEW checks AS
SELECT
    trace, policy,
    holding_jobs, held_gpu_h,
    direct_fragmentation_job_h, coalesce(stranded_gpu_h, 0) AS stranded_gpu_h,
    preemptions, preempted_jobs, lost_gpu_h,
    CASE WHEN basis = 'replayed' THEN internal.preemption_setting(settings, 'grace_s') END AS grace_s,
    grace_s >= internal.preemption_setting(settings, 'checkpoint_takes_s') AS time_to_checkpoint,
    CASE WHEN preemptions > 0 THEN worst.tenant END AS hardest_hit_tenant,
    worst.lost_gpu_h AS hardest_hit_gpu_h,
    CASE WHEN peak.share > 0 THEN peak.tenant END AS peak_tenant,
    coalesce(peak.share, 0) AS peak_share,
    step_s
FROM stored.runs
JOIN (
    SELECT
        trace, policy,
        sum(holding)::BIGINT AS holding_jobs,
        sum(held_h) AS held_gpu_h,
        sum(fragmentation_h) AS direct_fragmentation_job_h,
        sum(evictions)::BIGINT AS preemptions,
        sum(evicted)::BIGINT AS preempted_jobs,
        sum(lost_h) AS lost_gpu_h,
        max({lost_gpu_h: lost_h, evictions: evictions, tenant: tenant}) AS worst
    FROM (
        SELECT
            trace, policy, tenant,
            count(CASE WHEN held_gpu_s > 0 THEN 1 END) AS holding,
            coalesce(sum(held_gpu_s), 0) / 3600 AS held_h,
            sum(CASE WHEN gpus > 0 THEN fragmentation_s ELSE 0 END) / 3600 AS fragmentation_h,
            sum(preemptions) AS evictions,
            count(CASE WHEN preemptions > 0 THEN 1 END) AS evicted,
            coalesce(sum(lost_gpu_s), 0) / 3600 AS lost_h
        FROM stored.outcomes
        GROUP BY trace, policy, tenant
    )
    GROUP BY trace, policy
) USING (trace, policy)
LEFT JOIN main.gpu_hours USING (trace, policy)
LEFT JOIN (
    SELECT trace, policy, max({share: peak_share, tenant: tenant}) AS peak, max(step_s) AS step_s
    FROM main.tenant_peaks
    GROUP BY trace, policy
) USING (trace, policy);
