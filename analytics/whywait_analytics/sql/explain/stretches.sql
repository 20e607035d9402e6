SELECT
    greatest(w.from_s, s.from_s) AS from_s,
    least(w.until_s, s.until_s) AS until_s,
    s.* EXCLUDE (trace, policy, kind, from_s, until_s)
FROM stored.waits AS w
JOIN stored.stretches AS s ON s.kind = w.kind AND s.from_s < w.until_s AND w.from_s < s.until_s
WHERE w.trace = $trace AND w.policy = $policy AND w.job_id = $job_id AND s.trace = $trace AND s.policy = $policy
    AND w.from_s < w.until_s
ORDER BY 1
