-- What an objective can choose jobs by.
SELECT
    coalesce(list_sort(list_distinct(list(DISTINCT tenant))), []),
    coalesce(list_sort(list_distinct(list(DISTINCT qos))), []),
    coalesce(list_sort(list_distinct(list(DISTINCT priority))), [])
FROM jobs
WHERE trace = ?
