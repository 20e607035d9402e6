-- The mean number of GPU jobs waiting, by root cause.
SELECT
    from_s, until_s,
    waiting_fair_share_job_s / (until_s - from_s) AS fair_share,
    waiting_capacity_job_s / (until_s - from_s) AS capacity,
    waiting_fragmentation_job_s / (until_s - from_s) AS fragmentation,
    waiting_ordering_job_s / (until_s - from_s) AS ordering,
    waiting_unexplained_job_s / (until_s - from_s) AS unexplained
FROM timeline
WHERE trace = $trace AND policy = $policy AND until_s > from_s
ORDER BY from_s
