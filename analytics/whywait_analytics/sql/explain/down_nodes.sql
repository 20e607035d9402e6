-- The nodes that a job may use, and that were between two times in service at one moment.
SELECT node
FROM stored.reaches
WHERE trace = $trace AND policy = $policy AND reach = $reach
GROUP BY node
HAVING min(until_s) <= $from_s AND max(from_s) > $from_s
    AND NOT bool_or(coalesce(from_s <= $from_s, true) AND coalesce($from_s < until_s, true))
ORDER BY node
