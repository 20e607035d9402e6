-- Rounded, since threads add in any order.
SELECT job_id, tenant, round(coalesce(sum(COLUMNS(* EXCLUDE (job_id, tenant))), 0), 3) AS '\0_gpu_s'
FROM (SELECT job_id, tenant, gpus * (until_s - from_s) AS allocated FROM allocations UNION ALL BY NAME FROM found)
GROUP BY job_id, tenant
ORDER BY job_id, tenant
