-- The jobs that go by a name: their own, a Pod's, or either after the namespace that begins their id.
SELECT job_id
FROM jobs
WHERE trace = $trace AND list_contains(
    list_transform(
        list_concat([name, split_part(job_id, '/', 2)], coalesce(string_split(pods, '|'), [])),
        lambda known: $job_id IN (known, split_part(job_id, '/', 1) || '/' || known)
    ),
    true
) AND $job_id <> ''
ORDER BY submit_s DESC, job_id
