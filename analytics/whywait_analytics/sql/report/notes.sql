SELECT subject, text, list(policy ORDER BY policy) AS policies, count(*) OVER () AS total
FROM notes
WHERE trace = $trace
GROUP BY subject, text
ORDER BY NOT bool_or(policy = $policy), policies, subject, text
LIMIT 100
