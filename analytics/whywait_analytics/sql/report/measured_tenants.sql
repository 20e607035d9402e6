SELECT * EXCLUDE (trace)
FROM utilisation_by_tenant
WHERE trace = $trace AND measured_gpu_h > 0
ORDER BY idle_gpu_h DESC, measured_gpu_h DESC, tenant
LIMIT 30
