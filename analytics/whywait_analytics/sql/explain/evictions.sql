SELECT a.end_s, a.preemptor, s.speaker, s.message
FROM attempts AS a
LEFT JOIN statements AS s
    ON s.trace = a.trace AND s.job_id = a.job_id AND s.from_s = a.end_s AND s.until_s = a.end_s
WHERE a.trace = $trace AND a.job_id = $job_id AND a.preempted AND coalesce(a.preemptor, s.message) IS NOT NULL
ORDER BY a.attempt
