SELECT
    * EXCLUDE (trace),
    quota_gpu_h + stranded_gpu_h + ordering_gpu_h + unexplained_gpu_h AS wanted_gpu_h
FROM gpu_hours
WHERE trace = $trace
ORDER BY policy <> 'recorded', policy
