SELECT policy, status, count(*) AS jobs
FROM outcomes
WHERE trace = $trace AND status <> 'finished'
GROUP BY ALL
ORDER BY policy, jobs DESC, status
