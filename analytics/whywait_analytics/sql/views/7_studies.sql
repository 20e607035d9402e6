-- Summaries of many replays: counterfactuals, ranges, sweeps and advice.

CREATE OR REPLACE VIEW counterfactuals AS SELECT trace, policy, * EXCLUDE (trace, policy) FROM stored.counterfactuals;
CREATE OR REPLACE VIEW perturbations AS SELECT trace, policy, * EXCLUDE (trace, policy) FROM stored.perturbations;

CREATE OR REPLACE VIEW internal.drawn_figures AS
SELECT
    trace, policy, draw, finished_jobs,
    unnest(['mean_wait', 'p50_wait', 'p90_wait', 'p99_wait', 'mean_completion']) AS figure,
    unnest([mean_wait_s, p50_wait_s, p90_wait_s, p99_wait_s, mean_completion_s]) AS seconds
FROM stored.perturbations;

-- Every policy meets the same draws, so the range is that of the differences, draw by draw.
CREATE OR REPLACE VIEW comparisons AS
SELECT
    trace, before.policy AS baseline, after.policy, figure,
    count(*) - 1 AS draws,
    bool_and(before.finished_jobs = after.finished_jobs) AS same_jobs,
    arg_min(before.seconds, draw) AS baseline_s,
    arg_min(after.seconds, draw) AS policy_s,
    policy_s - baseline_s AS change_s,
    min(after.seconds - before.seconds) AS change_low_s,
    max(after.seconds - before.seconds) AS change_high_s,
    CASE WHEN change_high_s < 0 THEN 'better' WHEN change_low_s > 0 THEN 'worse' ELSE 'unclear' END AS verdict
FROM internal.drawn_figures AS before
JOIN internal.drawn_figures AS after USING (trace, draw, figure)
WHERE before.policy <> after.policy
GROUP BY trace, before.policy, after.policy, figure
HAVING count(*) > 1;

CREATE OR REPLACE VIEW sweeps AS SELECT trace, name AS sweep, stale FROM stored.studies WHERE kind = 'sweep';
CREATE OR REPLACE VIEW sweep_points AS SELECT trace, sweep, * EXCLUDE (trace, sweep) FROM stored.sweep_points;
CREATE OR REPLACE VIEW sweep_values AS SELECT trace, sweep, * EXCLUDE (trace, sweep) FROM stored.sweep_values;
CREATE OR REPLACE VIEW sweep_answers AS SELECT trace, sweep, * EXCLUDE (trace, sweep) FROM stored.sweep_answers;

CREATE OR REPLACE VIEW advice AS
SELECT trace, advice.* EXCLUDE (trace), stale
FROM stored.advice JOIN stored.studies USING (trace)
WHERE kind = 'advice';

CREATE OR REPLACE VIEW recommendations AS SELECT trace, * EXCLUDE (trace) FROM stored.recommendations;
CREATE OR REPLACE VIEW advice_effects AS SELECT trace, * EXCLUDE (trace) FROM stored.effects;
CREATE OR REPLACE VIEW advice_trials AS SELECT trace, * EXCLUDE (trace) FROM stored.trials;
CREATE OR REPLACE VIEW advice_notes AS SELECT trace, subject, text FROM stored.advice_notes;
