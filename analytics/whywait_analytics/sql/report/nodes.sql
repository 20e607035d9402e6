-- Snapshots, because a mean over time would show a node that is now full and now empty as half full.
-- Nodes are in order of pool and name, in at most 40 bands.
WITH moments AS (SELECT range AS moment, $origin_s + moment * $step_s AS at_s FROM range($steps)),
listed AS (
    SELECT
        node, max(gpus) AS gpus, min(pool) AS pool,
        row_number() OVER (ORDER BY min(pool), length(node), node) - 1 AS place,
        place // ((count(*) OVER () + 39) // 40) AS band
    FROM nodes
    WHERE trace = $trace AND gpus > 0
    GROUP BY node
),
bands AS (
    SELECT
        band, sum(gpus) AS gpus, count(*) AS nodes,
        arg_min(node, place) AS first_node, arg_max(node, place) AS last_node
    FROM listed
    GROUP BY band
),
spans AS (
    SELECT node, gpus AS held, 0 AS serving, start_s AS from_s, end_s AS until_s
    FROM allocations
    WHERE trace = $trace AND policy = $policy AND gpus > 0 AND node IS NOT NULL
    UNION ALL
    SELECT node, 0, gpus, from_s, until_s FROM nodes WHERE trace = $trace
),
states AS (
    SELECT node, moment, sum(held) AS held, max(serving) AS serving
    FROM (
        SELECT node, held, serving, unnest(range(
            ceil((greatest(from_s, $origin_s) - $origin_s) / $step_s)::BIGINT,
            least(ceil((until_s - $origin_s) / $step_s), $steps)::BIGINT
        )) AS moment
        FROM spans
    )
    GROUP BY node, moment
),
totals AS (
    SELECT
        band, moment,
        sum(least(held, gpus)) AS allocated,
        sum(CASE WHEN held > 0 THEN greatest(serving - held, 0) END) AS beside_jobs,
        sum(CASE WHEN held = 0 THEN serving END) AS empty_node
    FROM states JOIN listed USING (node)
    GROUP BY band, moment
)
SELECT
    band, first_node, last_node, nodes, at_s,
    round(coalesce(allocated, 0), 3) AS allocated_gpus,
    round(coalesce(beside_jobs, 0), 3) AS beside_jobs_gpus,
    round(coalesce(empty_node, 0), 3) AS empty_node_gpus,
    abs(round(gpus - allocated_gpus - beside_jobs_gpus - empty_node_gpus, 2)) AS out_of_service_gpus
FROM bands CROSS JOIN moments LEFT JOIN totals USING (band, moment)
ORDER BY band, at_s
