SELECT reason, count(*) AS jobs, count(*) OVER () AS total
FROM excluded
WHERE trace = $trace
GROUP BY reason
ORDER BY jobs DESC, reason
LIMIT 20
