-- Four questions to put to any schedule.

CREATE OR REPLACE VIEW tenant_peaks AS SELECT trace, policy, tenant, peak_share, peak_gpus FROM stored.tenancy;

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
    coalesce(peak.share, 0) AS peak_share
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
    SELECT trace, policy, max({share: peak_share, tenant: tenant}) AS peak
    FROM main.tenant_peaks
    GROUP BY trace, policy
) USING (trace, policy);
