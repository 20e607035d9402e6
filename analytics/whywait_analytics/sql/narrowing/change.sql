-- For every choice, the mean wait before and after the best change, on the jobs that finished under every policy.
SELECT
    tenant, job_size,
    avg(CASE WHEN policy = $baseline THEN wait_s END) AS before_s,
    avg(CASE WHEN policy = $best THEN wait_s END) AS after_s
FROM internal.compared_outcomes
WHERE trace = $trace AND policy IN ($baseline, $best) AND compared
GROUP BY counted, CUBE (tenant, job_size)
HAVING counted OR job_size IS NOT NULL
