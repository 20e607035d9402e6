-- Of the limits on a job's own tenant, user and QOS, the one whose highest value is lowest.
SELECT
    tenant AS limit_tenant, "user" AS limit_user, qos AS limit_qos, gpu_type AS limit_gpu_type, max(gpus) AS gpus
FROM quotas
WHERE trace = $trace AND gpus IS NOT NULL AND pool IS NULL
    AND (tenant IS NULL OR tenant = $tenant) AND ("user" IS NULL OR "user" = $user)
    AND (qos IS NULL OR qos IN ($qos, $pool_qos)) AND (gpu_type IS NULL OR gpu_type = $gpu_types)
GROUP BY ALL
ORDER BY gpus, 1, 2, 3, 4
LIMIT 1
