SELECT subject, text, count(*) OVER () AS total
FROM assumptions
WHERE trace = $trace
ORDER BY subject, text
LIMIT 100
