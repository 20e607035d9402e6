-- What holds each job that is waiting at one moment.
SELECT w.job_id, j.gpus, s.* EXCLUDE (trace, policy, from_s, until_s), $at_s AS from_s, $at_s + 1 AS until_s
FROM stored.waits AS w
JOIN stored.jobs AS j USING (trace, job_id)
JOIN stored.stretches AS s USING (trace, policy, kind)
WHERE trace = $trace AND policy = $policy
    AND w.from_s <= $at_s AND $at_s < w.until_s AND s.from_s <= $at_s AND $at_s < s.until_s
