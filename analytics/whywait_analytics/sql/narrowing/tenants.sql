-- The tenants that waited most, with the number of job sizes in which each waited.
SELECT tenant, count(CASE WHEN wait_s > 0 THEN 1 END) AS sizes, count(*) OVER () AS total
FROM (
    SELECT tenant, job_size, sum(wait_s) AS wait_s
    FROM outcomes
    WHERE trace = $trace AND policy = $policy
    GROUP BY ALL
)
GROUP BY tenant
ORDER BY sum(wait_s) DESC, tenant
LIMIT $most
