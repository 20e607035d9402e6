-- The jobs at the front of one line during a stretch, the one that stood there longest first.
SELECT b.job_id, j.tenant, j.gpus, count(*) OVER () AS total
FROM (
    SELECT job_id, sum(least(until_s, $until_s) - greatest(from_s, $from_s)) AS seconds
    FROM stored.blockers
    WHERE trace = $trace AND policy = $policy AND line = $line AND job_id <> $job_id
        AND from_s < $until_s AND until_s > $from_s
    GROUP BY job_id
) AS b
JOIN jobs AS j ON j.trace = $trace AND j.job_id = b.job_id
ORDER BY seconds DESC, b.job_id
LIMIT 1
