SELECT
    j.*,
    -- A job may use any type that one of its groups accepts.
    coalesce(j.gpu_type, (
        SELECT CASE WHEN count(gpu_type) = count(*) THEN string_agg(DISTINCT gpu_type, '|' ORDER BY gpu_type) END
        FROM worker_groups
        WHERE trace = $trace AND job_id = $job_id AND gpus > 0
    )) AS gpu_types
FROM jobs AS j
WHERE trace = $trace AND job_id = $job_id
