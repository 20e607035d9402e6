-- The mean length of the queue in each quarter of the time during which jobs arrived.
SELECT
    4 * (from_s - $first_submit_s) // ($last_submit_s - $first_submit_s) AS quarter,
    sum(
        waiting_fair_share_job_s + waiting_capacity_job_s + waiting_fragmentation_job_s
        + waiting_ordering_job_s + waiting_unexplained_job_s
    ) / sum(until_s - from_s) AS waiting_jobs
FROM timeline
WHERE trace = $trace AND policy = $policy
    AND from_s >= $first_submit_s AND until_s <= $last_submit_s AND until_s > from_s
GROUP BY quarter
ORDER BY quarter
