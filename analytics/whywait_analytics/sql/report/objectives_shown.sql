-- Missed first, and within an objective the worst tenant first.
SELECT
    description, met, value, measure, jobs, until_s, note,
    count(*) FILTER (NOT met) OVER () AS missed,
    count(*) FILTER (met IS NULL) OVER () AS without_data,
    count(*) FILTER (met) OVER () AS all_met
FROM objectives
WHERE trace = $trace AND policy = $policy
ORDER BY met IS NOT false, met IS true, position, value DESC, tenant
LIMIT 60
