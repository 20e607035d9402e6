-- What lifting each cause gains on the whole trace, and the most that changes aimed at it alone gained.
SELECT
    cause, max(gain_share) FILTER (outcome = 'bound') AS lifted_share, max(gain_share) AS gain_share,
    max(gain_share) FILTER (outcome = 'recommended') AS recommended_share
FROM advice_trials
WHERE trace = $trace AND outcome NOT IN ('dropped_early', 'strands_jobs')
GROUP BY cause
ORDER BY cause
