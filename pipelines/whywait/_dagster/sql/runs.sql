-- One row of figures per run of the connection. Shares are root causes, as in the report.
SELECT *, abs(trace_jobs - jobs) AS missing_jobs FROM (
    SELECT
        trace, policy,
        count(*) AS jobs,
        count(*) FILTER (status = 'finished') AS finished_jobs,
        count(*) FILTER (status IN ('unschedulable', 'deadlocked', 'livelocked')) AS stranded_jobs,
        count(*) FILTER (
            wait_s IS DISTINCT FROM fair_share_s + capacity_s + fragmentation_s + ordering_s + unexplained_s
            OR wait_s IS DISTINCT FROM
                root_fair_share_s + root_capacity_s + root_fragmentation_s + root_ordering_s + root_unexplained_s
        ) AS miscounted_jobs
    FROM stored.outcomes
    GROUP BY trace, policy
)
JOIN (SELECT trace, count(*) AS trace_jobs FROM stored.jobs GROUP BY trace) USING (trace)
LEFT JOIN (
    SELECT trace, policy, sum(job_h) AS wait_job_h, map(list(cause), list(share)) AS shares
    FROM causes GROUP BY trace, policy
) USING (trace, policy)
ORDER BY trace, policy
