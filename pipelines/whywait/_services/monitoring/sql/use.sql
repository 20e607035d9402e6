-- One batch of nodes. Each node's time is cut into moments, in which neither readings nor jobs change.

CREATE OR REPLACE TABLE batch AS
SELECT
    node, device, label, gpus,
    gpus * (utilisation < getvariable('idle_below'))::INTEGER AS idle,
    gpus * utilisation AS busy,
    greatest(from_s, getvariable('first_s')) AS from_s,
    least(until_s, getvariable('last_s')) AS until_s
FROM readings
WHERE node BETWEEN getvariable('first_node') AND getvariable('last_node')
    AND until_s > getvariable('first_s') AND from_s < getvariable('last_s');

CREATE OR REPLACE TABLE spans AS
SELECT node, from_s, until_s, sum(gpus) AS gpus, sum(idle) AS idle, sum(busy) AS busy FROM batch GROUP BY ALL;

INSERT INTO hours
SELECT hour_s, sum(gpus * seconds), sum(idle * seconds), sum(busy * seconds)
FROM (
    SELECT *, least(until_s, hour_s + 3600) - greatest(from_s, hour_s) AS seconds
    FROM (SELECT *, unnest(range(from_s // 3600 * 3600, until_s, 3600)) AS hour_s FROM spans)
)
WHERE seconds > 0
GROUP BY hour_s;

CREATE OR REPLACE TABLE moments AS
SELECT
    node, at_s,
    row_number() OVER (ORDER BY node, at_s) AS moment,
    lead(at_s) OVER (ORDER BY node, at_s) - at_s AS seconds
FROM (
    SELECT node, unnest([from_s, until_s]) AS at_s FROM spans
    UNION
    SELECT node, unnest([from_s, until_s]) FROM allocations WHERE node IN (SELECT node FROM spans)
);

CREATE OR REPLACE MACRO by_moment(intervals) AS TABLE
SELECT i.* EXCLUDE (from_s, until_s), unnest(range(first.moment, last.moment)) AS moment
FROM query_table(intervals) AS i
JOIN moments AS first ON first.node = i.node AND first.at_s = i.from_s
JOIN moments AS last ON last.node = i.node AND last.at_s = i.until_s;

CREATE OR REPLACE TABLE held AS
SELECT node, moment, job_id, stem, tenant, devices, sum(gpus) AS gpus FROM by_moment('allocations') GROUP BY ALL;

-- A label is a job's id, or a pod's name: the longest id of a job on that node, a dash, and more.
-- With pseudonyms, it is the list of its own beginnings.
CREATE OR REPLACE TABLE owners AS
WITH labels AS (
    SELECT
        node, label, string_split(label, '-') AS words,
        CASE WHEN getvariable('has_pseudonyms') THEN string_split(label, chr(31))
        ELSE [array_to_string(words[:n], '-') FOR n IN range(1, len(words) + 1)] END AS stems
    FROM (SELECT DISTINCT node, label FROM batch WHERE label IS NOT NULL)
),
beginnings AS (
    SELECT node, label, unnest(stems) AS stem, unnest(range(len(stems) - 1, -1, -1)) AS words_left FROM labels
)
SELECT node, label, arg_min(stem, words_left) AS stem
FROM (
    FROM beginnings SEMI JOIN allocations USING (node, stem)
    UNION ALL
    FROM beginnings WHERE words_left = 0 AND stem IN (SELECT job_id FROM jobs)
)
GROUP BY node, label;

CREATE OR REPLACE TABLE seen AS
SELECT moment, device, stem, gpus, idle, busy
FROM by_moment('batch') AS b
LEFT JOIN owners ON owners.node = b.node AND owners.label = b.label;

-- Readings whose job is known, from their label or from the devices that history gives.
CREATE OR REPLACE TABLE claimed AS
SELECT
    moment, job_id, tenant,
    sum(seen.gpus) AS gpus, sum(idle) AS idle, sum(busy) AS busy,
    least(1, max(held.gpus) / sum(seen.gpus)) AS part
FROM seen JOIN held USING (moment)
WHERE coalesce(seen.stem = held.stem, list_contains(devices, device))
GROUP BY moment, job_id, tenant;

INSERT INTO found
SELECT
    job_id, tenant,
    sum(seconds * part * gpus), sum(seconds * part * idle), sum(seconds * part * gpus), sum(seconds * part * busy)
FROM claimed JOIN moments USING (moment)
GROUP BY job_id, tenant;

CREATE OR REPLACE TABLE unclaimed AS FROM held ANTI JOIN claimed USING (moment, job_id) WHERE devices IS NULL;

-- The other jobs on a node, together, against its other readings. A GPU that works is taken to be an allocated
-- one. Idle GPUs are known to be allocated only where there are more of them than the node has free.
CREATE OR REPLACE TABLE pooled AS
SELECT
    moment, seconds, allocated, job_id, tenant,
    least(allocated, greatest(0, readings.idle - greatest(0, greatest(size - taken, gpus) - allocated))) AS idle_gpus,
    least(allocated, gpus - readings.idle) AS working_gpus,
    coalesce(busy * working_gpus / nullif(gpus - readings.idle, 0), 0) AS busy_gpus,
    job_id IS NULL AND greatest(idle_gpus, working_gpus) > allocated - 1e-9 AS all_alike
FROM (
    SELECT
        moment, sum(gpus) AS allocated,
        CASE WHEN min(job_id) = max(job_id) THEN min(job_id) END AS job_id,
        CASE WHEN min(tenant) = max(tenant) THEN min(tenant) END AS tenant
    FROM unclaimed
    GROUP BY moment
)
JOIN (
    SELECT moment, sum(gpus) AS gpus, sum(idle) AS idle, sum(busy) AS busy
    FROM seen
    WHERE stem IS NULL AND moment IN (SELECT moment FROM unclaimed)
    GROUP BY moment
) AS readings USING (moment)
JOIN moments USING (moment)
JOIN (SELECT node, max(gpus) AS size FROM nodes GROUP BY node) USING (node)
JOIN (
    SELECT moment, coalesce(sum(claimed.gpus), 0) AS taken
    FROM (SELECT DISTINCT moment FROM unclaimed) LEFT JOIN claimed USING (moment)
    GROUP BY moment
) USING (moment);

-- Where jobs share a node and all their GPUs were idle, or none was, that is known of each of them.
INSERT INTO found
SELECT
    job_id, tenant,
    sum(CASE WHEN NOT all_alike THEN seconds * (idle_gpus + working_gpus) END),
    sum(CASE WHEN NOT all_alike THEN seconds * idle_gpus END),
    sum(seconds * (idle_gpus + working_gpus)),
    sum(seconds * busy_gpus)
FROM pooled
WHERE idle_gpus + working_gpus > 0
GROUP BY job_id, tenant
UNION ALL
SELECT u.job_id, u.tenant, sum(seconds * gpus), sum(CASE WHEN idle_gpus > working_gpus THEN seconds * gpus END), 0, 0
FROM pooled JOIN unclaimed AS u USING (moment)
WHERE all_alike
GROUP BY u.job_id, u.tenant;
