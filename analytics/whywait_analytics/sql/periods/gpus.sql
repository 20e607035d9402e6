-- What became of the GPUs during a period. A bucket of the timeline that it cuts counts in proportion.
SELECT
    sum(part * cluster_gpu_s) / sum(part * (until_s - from_s)) AS gpus,
    sum(part * cluster_gpu_s) / 3600 AS cluster_gpu_h,
    sum(part * allocated_gpu_s) / 3600 AS allocated_gpu_h,
    sum(part * quota_gpu_s) / 3600 AS quota_gpu_h,
    sum(part * (scattered_gpu_s + cpu_memory_gpu_s + too_few_gpu_s)) / 3600 AS stranded_gpu_h,
    sum(part * (ordering_gpu_s - unexplained_gpu_s)) / 3600 AS ordering_gpu_h,
    sum(part * unexplained_gpu_s) / 3600 AS unexplained_gpu_h,
    sum(part * no_demand_gpu_s) / 3600 AS no_demand_gpu_h,
    sum(part * out_of_service_gpu_s) / 3600 AS out_of_service_gpu_h,
    quota_gpu_h + stranded_gpu_h + ordering_gpu_h + unexplained_gpu_h AS wanted_gpu_h
FROM (
    SELECT *, (least(until_s, $until_s) - greatest(from_s, $from_s)) / (until_s - from_s) AS part
    FROM timeline
    WHERE trace = $trace AND policy = $policy AND until_s > from_s AND until_s > $from_s AND from_s < $until_s
)
