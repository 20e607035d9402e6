-- The first row is the schedule that the report is about.
SELECT
    policy, basis, summary, oracle, stale, speed_model, failed, ignores_quotas, merges_pools, is_site,
    policy LIKE 'site-%+%' AND NOT contains(policy, '=') AS is_derived,
    policy IN (SELECT policy FROM notes WHERE trace = $trace AND subject = 'speed') AS models_speed
FROM runs
WHERE trace = $trace
ORDER BY basis = 'replayed', failed, ignores_quotas, policy <> 'recorded', NOT is_site, policy <> 'fifo', policy
