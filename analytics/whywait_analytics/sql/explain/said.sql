-- What each speaker said for most of a stretch.
SELECT speaker, first(message ORDER BY seconds DESC, message) AS message
FROM (
    SELECT speaker, message, sum(least(until_s, $until_s) - greatest(from_s, $from_s)) AS seconds
    FROM statements
    WHERE trace = $trace AND job_id = $job_id AND message IS NOT NULL
        AND from_s < until_s AND from_s < $until_s AND $from_s < until_s
    GROUP BY speaker, message
)
GROUP BY speaker
ORDER BY speaker
