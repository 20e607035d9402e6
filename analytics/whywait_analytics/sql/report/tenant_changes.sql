-- The six tenants that gain most, and the six that lose most.
SELECT *, count(CASE WHEN change_s > 0 THEN 1 END) OVER () AS tenants_worse_off
FROM (
    SELECT
        tenant,
        max(compared_jobs) AS jobs,
        max(CASE WHEN policy = $baseline THEN mean_wait_s END) AS before_s,
        max(CASE WHEN policy = $best THEN mean_wait_s END) AS after_s,
        after_s - before_s AS change_s
    FROM by_tenant
    WHERE trace = $trace AND policy IN ($baseline, $best)
    GROUP BY tenant
)
WHERE change_s <> 0
QUALIFY row_number() OVER (PARTITION BY change_s > 0 ORDER BY abs(change_s) DESC, tenant) <= 6
ORDER BY change_s, tenant
