-- The mean number of GPUs in each state.
SELECT
    from_s, until_s,
    allocated_gpu_s / (until_s - from_s) AS allocated,
    quota_gpu_s / (until_s - from_s) AS quota,
    (scattered_gpu_s + cpu_memory_gpu_s + too_few_gpu_s) / (until_s - from_s) AS stranded,
    (ordering_gpu_s - unexplained_gpu_s) / (until_s - from_s) AS ordering,
    unexplained_gpu_s / (until_s - from_s) AS unexplained,
    no_demand_gpu_s / (until_s - from_s) AS no_demand,
    out_of_service_gpu_s / (until_s - from_s) AS out_of_service
FROM timeline
WHERE trace = $trace AND policy = $policy AND until_s > from_s
ORDER BY from_s
