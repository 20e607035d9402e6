-- History's allocations. The node is null where the source does not give it; an inferred one is never used.
-- `stem` is the id as a pod's name would begin: without the `#2` of a name that was used again.
CREATE TABLE allocations AS
SELECT
    job_id, split_part(job_id, '#', 1) AS stem, tenant, node, string_split(devices, ',') AS devices,
    coalesce(placements.gpus, attempts.gpus, jobs.gpus) AS gpus,
    start_s AS from_s, coalesce(end_s, getvariable('last_s')) AS until_s
FROM attempts
JOIN jobs USING (job_id)
LEFT JOIN placements USING (job_id, attempt)
WHERE coalesce(placements.gpus, attempts.gpus, jobs.gpus) > 0
    AND start_s < coalesce(end_s, getvariable('last_s'));

SET VARIABLE first_s = (SELECT min(submit_s) FROM jobs);

-- `use.sql` adds to these two, a batch of nodes at a time.
CREATE TABLE found (job_id TEXT, tenant TEXT, measured DOUBLE, idle DOUBLE, rated DOUBLE, busy DOUBLE);
CREATE TABLE hours (from_s BIGINT, measured DOUBLE, idle DOUBLE, busy DOUBLE);
