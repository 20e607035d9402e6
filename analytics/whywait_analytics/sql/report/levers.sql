-- The most that a change aimed at each cause alone gained on the earlier jobs, and the best recommendation.
SELECT
    cause, count(*) FILTER (outcome <> 'bound') AS tried, max(gain_share) AS gain_share,
    bool_or(outcome = 'bound') AS is_bounded, max(gain_share) FILTER (outcome = 'recommended') AS recommended_share
FROM advice_trials
WHERE trace = $trace AND outcome NOT IN ('dropped_early', 'strands_jobs')
GROUP BY cause
ORDER BY cause
