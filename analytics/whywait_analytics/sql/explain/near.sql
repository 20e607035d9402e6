-- A number that is nearly right is some other job's, so only names are suggested.
SELECT known AS name
FROM (SELECT DISTINCT unnest([job_id, name]) AS known FROM jobs WHERE trace = $trace)
WHERE regexp_matches($job_id, '[^0-9_+.]') AND jaro_winkler_similarity(lower(known), lower($job_id)) > 0.8
ORDER BY jaro_winkler_similarity(lower(known), lower($job_id)) DESC, known
LIMIT 3
