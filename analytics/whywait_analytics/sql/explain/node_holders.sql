-- The other jobs on the nodes that a job may use, at one moment, largest first.
SELECT job_id, j.tenant, j."user", held.gpus
FROM (
    SELECT job_id, sum(gpus) AS gpus
    FROM allocations
    WHERE trace = $trace AND policy = $policy AND start_s <= $from_s AND $from_s < end_s AND job_id <> $job_id
        AND node IN (SELECT node FROM stored.reaches WHERE trace = $trace AND policy = $policy AND reach = $reach)
    GROUP BY job_id
) AS held
JOIN (SELECT job_id, tenant, "user" FROM jobs WHERE trace = $trace AND submit_s <= $from_s) AS j USING (job_id)
ORDER BY held.gpus DESC, job_id
