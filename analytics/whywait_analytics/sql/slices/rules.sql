-- The limits in force at the trace's end that name this tenant or one above it, this user, or this pool.
WITH RECURSIVE above (tenant) AS (
    SELECT $tenant::TEXT
    UNION
    SELECT parent FROM quotas JOIN above USING (tenant) WHERE trace = $trace
)
SELECT DISTINCT
    tenant AS limit_tenant, "user" AS limit_user, qos AS limit_qos, pool AS limit_pool, gpu_type AS limit_gpu_type,
    flavor AS limit_flavor, gpus, ceiling, cpus, memory_gb, jobs, resource, minutes, amount
FROM quotas
WHERE trace = $trace AND coalesce(from_s <= $observed_until_s, true) AND coalesce($observed_until_s <= until_s, true)
    AND coalesce(gpus, ceiling, cpus, memory_gb, jobs, amount) IS NOT NULL
    AND (tenant IN (FROM above) OR "user" = $user OR pool = $pool)
ORDER BY 2 NULLS FIRST, 1, 3, 4, 5, 6, 12, 13, 7, 14
