SELECT title, gain_share, outcome, detail, count(*) OVER () AS total
FROM advice_trials
WHERE trace = $trace
ORDER BY outcome = 'dropped_early', gain_share DESC, changes
LIMIT 40
