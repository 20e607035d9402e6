SELECT text, list(policy ORDER BY policy) AS policies
FROM notes
WHERE trace = $trace AND subject = 'speed' AND contains(text, 'with seed')
GROUP BY text
ORDER BY policies
