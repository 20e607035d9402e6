-- A job's wait, in spells of one direct cause and one root cause.
SELECT min(from_s) AS from_s, max(until_s) AS until_s, cause, root_cause
FROM (
    SELECT *, sum(is_new::INTEGER) OVER (ORDER BY from_s) AS spell
    FROM (
        SELECT *, lag((until_s, cause, root_cause)) OVER (ORDER BY from_s) IS DISTINCT FROM (from_s, cause, root_cause) AS is_new
        FROM wait_stretches
        WHERE trace = $trace AND policy = $policy AND job_id = $job_id AND from_s < until_s
    )
)
GROUP BY spell, cause, root_cause
ORDER BY 1
