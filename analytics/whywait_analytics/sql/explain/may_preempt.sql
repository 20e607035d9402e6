-- Whether one job's QOS may evict the other's.
SELECT 1
FROM jobs AS j JOIN qos AS q USING (trace, qos)
WHERE trace = $trace AND j.job_id = $blocker AND list_contains(string_split(q.preempts, '|'), $qos)
