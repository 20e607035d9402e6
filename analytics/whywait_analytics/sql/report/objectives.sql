-- Missed first, and within an objective the worst tenant first.
SELECT objectives.*, origin, calendar
FROM objectives JOIN traces USING (trace)
WHERE trace = $trace AND policy = $policy
ORDER BY met IS NOT false, met IS true, position, value DESC, tenant
