-- The twelve tenants that are furthest from their share under some policy.
SELECT * EXCLUDE (trace, gap)
FROM (
    SELECT *, max(round(abs(contended_share - entitled_share), 9)) OVER (PARTITION BY tenant) AS gap
    FROM tenant_shares
    WHERE trace = $trace
)
QUALIFY dense_rank() OVER (ORDER BY gap DESC, tenant) <= 12
ORDER BY gap DESC, tenant, policy
