-- Every job, or those with some text in their id, name, user or tenant.
SELECT
    job_id, j.name, o.tenant, o."user", j.pool, o.gpus, o.status, o.submit_s,
    CASE WHEN o.start_s IS NOT NULL OR wait_s > 0 THEN wait_s END AS wait_s, cut_short,
    root_fair_share_s / nullif(o.wait_s, 0) AS fair_share, root_capacity_s / nullif(o.wait_s, 0) AS capacity,
    root_fragmentation_s / nullif(o.wait_s, 0) AS fragmentation, root_ordering_s / nullif(o.wait_s, 0) AS ordering,
    root_unexplained_s / nullif(o.wait_s, 0) AS unexplained
FROM outcomes AS o JOIN jobs AS j USING (trace, job_id)
WHERE trace = $trace AND policy = $policy
    AND ($text = '' OR contains(lower(concat_ws(chr(10), job_id, j.name, j.pods, o."user", o.tenant)), lower($text)))
