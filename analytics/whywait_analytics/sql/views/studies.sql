-- Summaries of many replays: counterfactuals, ranges, sweeps and advice.

CREATE OR REPLACE VIEW counterfactuals AS SELECT trace, policy, * EXCLUDE (trace, policy) FROM stored.counterfactuals;

-- The compared jobs on the trace itself, which is draw 0, and on the other draws. A job that some policy
-- does not finish in a draw is left out of that draw for all, unless that replay failed: then it alone is out.
CREATE OR REPLACE VIEW internal.drawn_outcomes AS
SELECT trace, policy, 0 AS draw, job_id, wait_s, end_s - submit_s AS completion_s
FROM internal.compared_outcomes
WHERE compared
UNION ALL
SELECT trace, policy, draw, job_id, wait_s, completion_s
FROM stored.drawn_outcomes
WHERE NOT failed
    AND (trace, job_id) NOT IN (SELECT (trace, job_id) FROM internal.left_out_jobs)
    AND (trace, draw, job_id) NOT IN (
        SELECT (trace, draw, job_id) FROM stored.drawn_outcomes WHERE wait_s IS NULL AND NOT failed
    );

CREATE OR REPLACE VIEW internal.draws AS
SELECT trace, policy, max(draw) AS draws, bool_or(failed) AS fails_in_a_draw
FROM stored.drawn_outcomes
GROUP BY trace, policy;

-- Runs stored by 0.1 have only summaries, of draws that dropped jobs. They pair only with one another.
CREATE OR REPLACE VIEW internal.drawn_summaries AS
SELECT
    trace, policy, draw, finished_jobs, mean_wait_s,
    waits[1] AS p50_wait_s, waits[2] AS p90_wait_s, waits[3] AS p99_wait_s, mean_completion_s,
    fails_in_a_draw, false AS dropped_jobs, true AS comparable
FROM (
    SELECT
        trace, policy, draw, count(*) AS finished_jobs, avg(wait_s) AS mean_wait_s,
        quantile_cont(wait_s, [0.5, 0.9, 0.99]) AS waits, avg(completion_s) AS mean_completion_s
    FROM internal.drawn_outcomes
    GROUP BY trace, policy, draw
)
JOIN internal.draws USING (trace, policy)
UNION ALL
SELECT
    trace, policy, draw, finished_jobs, mean_wait_s, p50_wait_s, p90_wait_s, p99_wait_s, mean_completion_s,
    false, true,
    arg_min(finished_jobs, draw) OVER (PARTITION BY trace, policy)
        = (SELECT count(*) FROM stored.jobs WHERE jobs.trace = perturbations.trace)
            - (SELECT count(*) FROM internal.left_out_jobs WHERE left_out_jobs.trace = perturbations.trace)
FROM stored.perturbations;

CREATE OR REPLACE VIEW perturbations AS
SELECT * EXCLUDE (fails_in_a_draw, dropped_jobs, comparable) FROM internal.drawn_summaries;

-- A policy that fails in a draw cannot be called the better one. Three replays agree by chance one time in
-- four, so with fewer than four draws the range must also be clear of zero by twice its own width.
CREATE OR REPLACE MACRO internal.verdict(low_s, high_s, draws, baseline_fails, policy_fails) AS
CASE
    WHEN high_s < 2 * (low_s - high_s) * (draws < 4)::INT AND NOT policy_fails THEN 'better'
    WHEN low_s > 2 * (high_s - low_s) * (draws < 4)::INT AND NOT baseline_fails THEN 'worse'
    ELSE 'unclear'
END;

CREATE OR REPLACE VIEW internal.drawn_figures AS
SELECT
    trace, policy, draw, finished_jobs, fails_in_a_draw, dropped_jobs,
    unnest(['mean_wait', 'p50_wait', 'p90_wait', 'p99_wait', 'mean_completion']) AS figure,
    unnest([mean_wait_s, p50_wait_s, p90_wait_s, p99_wait_s, mean_completion_s]) AS seconds
FROM internal.drawn_summaries
WHERE comparable;

-- Every policy meets the same draws, so the range is that of the differences, draw by draw.
CREATE OR REPLACE VIEW comparisons AS
SELECT
    trace, before.policy AS baseline, after.policy, figure,
    count(*) - 1 AS draws,
    NOT bool_or(before.fails_in_a_draw OR after.fails_in_a_draw) AS same_jobs,
    arg_min(before.seconds, draw) AS baseline_s,
    arg_min(after.seconds, draw) AS policy_s,
    policy_s - baseline_s AS change_s,
    min(after.seconds - before.seconds) AS change_low_s,
    max(after.seconds - before.seconds) AS change_high_s,
    internal.verdict(
        change_low_s, change_high_s, count(*) - 1, bool_or(before.fails_in_a_draw), bool_or(after.fails_in_a_draw)
    ) AS verdict,
    arg_min(after.finished_jobs, draw) AS compared_jobs
FROM internal.drawn_figures AS before
JOIN internal.drawn_figures AS after USING (trace, draw, figure, dropped_jobs)
WHERE before.policy <> after.policy
GROUP BY trace, before.policy, after.policy, figure
HAVING count(*) > 1 OR NOT same_jobs;

CREATE OR REPLACE VIEW internal.drawn_parts AS
SELECT
    trace, policy, draw,
    CASE WHEN job_size IS NULL THEN 'tenant' ELSE 'size' END AS dimension,
    coalesce(job_size, tenant) AS part,
    count(*) AS jobs, avg(wait_s) AS mean_wait_s
FROM internal.drawn_outcomes
JOIN (SELECT trace, job_id, tenant, internal.size_class(gpus) AS job_size FROM stored.jobs) USING (trace, job_id)
GROUP BY trace, policy, draw, GROUPING SETS (tenant, job_size);

CREATE OR REPLACE VIEW comparison_effects AS
SELECT
    trace, before.policy AS baseline, after.policy, dimension, part,
    arg_min(after.jobs, draw) AS jobs,
    arg_min(before.mean_wait_s, draw) AS baseline_wait_s,
    arg_min(after.mean_wait_s, draw) AS wait_s,
    wait_s - baseline_wait_s AS change_s,
    CASE WHEN count(*) > 1 THEN min(after.mean_wait_s - before.mean_wait_s) END AS change_low_s,
    CASE WHEN count(*) > 1 THEN max(after.mean_wait_s - before.mean_wait_s) END AS change_high_s,
    CASE WHEN count(*) > 1 THEN internal.verdict(change_low_s, change_high_s, count(*) - 1, false, false) END AS verdict
FROM internal.drawn_parts AS before
JOIN internal.drawn_parts AS after USING (trace, draw, dimension, part)
WHERE before.policy <> after.policy
GROUP BY trace, before.policy, after.policy, dimension, part;

CREATE OR REPLACE VIEW sweeps AS
SELECT trace, name AS sweep, stale, outdated, jobs, first_submit_s, last_submit_s, checksum
FROM stored.studies WHERE kind = 'sweep';

-- A study outlives the version of the trace that it was made on, so each of its views says if it has.
CREATE OR REPLACE VIEW internal.advised AS SELECT trace, outdated FROM stored.studies WHERE kind = 'advice';
CREATE OR REPLACE VIEW internal.swept AS SELECT trace, sweep, outdated FROM main.sweeps;

CREATE OR REPLACE VIEW sweep_points AS FROM stored.sweep_points JOIN internal.swept USING (trace, sweep);
CREATE OR REPLACE VIEW internal.swept_points AS SELECT trace, sweep, point, policy, varied, outdated FROM main.sweep_points;
CREATE OR REPLACE VIEW sweep_draws AS FROM internal.swept_points JOIN stored.sweep_draws USING (trace, sweep, point);
CREATE OR REPLACE VIEW sweep_intervals AS FROM internal.swept_points JOIN stored.sweep_intervals USING (trace, sweep, point);
CREATE OR REPLACE VIEW sweep_values AS SELECT trace, sweep, * EXCLUDE (trace, sweep) FROM stored.sweep_values;
CREATE OR REPLACE VIEW sweep_answers AS FROM stored.sweep_answers JOIN internal.swept USING (trace, sweep);

CREATE OR REPLACE VIEW advice AS
SELECT trace, advice.* EXCLUDE (trace), stale, outdated, jobs, first_submit_s, last_submit_s, checksum
FROM stored.advice JOIN stored.studies USING (trace)
WHERE kind = 'advice';

CREATE OR REPLACE VIEW recommendations AS FROM stored.recommendations JOIN internal.advised USING (trace);
CREATE OR REPLACE VIEW advice_effects AS FROM stored.effects JOIN internal.advised USING (trace);
CREATE OR REPLACE VIEW advice_trials AS FROM stored.trials JOIN internal.advised USING (trace);
CREATE OR REPLACE VIEW advice_notes AS FROM stored.advice_notes JOIN internal.advised USING (trace);
CREATE OR REPLACE VIEW order_steps AS FROM stored.order_steps JOIN internal.advised USING (trace);
