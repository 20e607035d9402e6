-- History first, then the replays by name, up to a limit.
SELECT
    * EXCLUDE (trace),
    dense_rank() OVER (ORDER BY policy <> 'recorded', policy) AS place,
    count(DISTINCT policy) OVER () AS total
FROM distributions
WHERE trace = $trace
QUALIFY place <= $most
ORDER BY place, share
