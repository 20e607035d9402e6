-- One batch of nodes: the new readings among those kept, with one reading of a device at any instant.
-- A second scrape, or a label that changes, repeats a GPU under another series: series are never added up.
WITH newer AS (
    SELECT
        node, device, from_s, max(until_s) AS until_s, max(gpus) AS gpus, max(utilisation) AS utilisation,
        CASE WHEN min(label) = max(label) THEN min(label) END AS label
    FROM fresh
    WHERE in_batch(node)
    GROUP BY node, device, from_s
)
-- Where intervals overlap, the reading that began last holds, so that no time is lost or counted twice.
SELECT * REPLACE (least(max(until_s) OVER so_far, lead(from_s) OVER so_far) AS until_s)
FROM (
    FROM newer
    UNION ALL
    SELECT node, device, from_s, until_s, gpus, utilisation, label
    FROM kept ANTI JOIN newer USING (node, device, from_s)
    WHERE in_batch(node)
)
WINDOW so_far AS (PARTITION BY node, device ORDER BY from_s ROWS UNBOUNDED PRECEDING)
ORDER BY node, device, from_s
