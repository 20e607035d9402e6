-- The first row is the schedule that the report is about.
SELECT policy, basis, summary, oracle, stale, speed_model
FROM runs
WHERE trace = $trace
ORDER BY basis = 'replayed', policy <> 'recorded', policy <> 'fifo', policy
