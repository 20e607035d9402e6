-- What happened in each schedule, recorded or replayed.

CREATE OR REPLACE VIEW runs AS
SELECT trace, policy, basis, summary, oracle, settings, seed, kernel_seconds, stale FROM stored.runs;

CREATE OR REPLACE VIEW outcomes AS
SELECT
    trace, policy, * EXCLUDE (trace, policy),
    CASE
        WHEN gpus = 0 THEN 'no GPU'
        WHEN gpus < 1 THEN 'part of a GPU'
        WHEN gpus = 1 THEN '1 GPU'
        WHEN gpus <= 4 THEN '2-4 GPUs'
        WHEN gpus <= 8 THEN '5-8 GPUs'
        WHEN gpus <= 32 THEN '9-32 GPUs'
        ELSE 'over 32 GPUs'
    END AS job_size
FROM stored.outcomes;

CREATE OR REPLACE VIEW allocations AS SELECT trace, policy, * EXCLUDE (trace, policy) FROM stored.allocations;
CREATE OR REPLACE VIEW timeline AS SELECT trace, policy, * EXCLUDE (trace, policy) FROM stored.timeline;
CREATE OR REPLACE VIEW notes AS SELECT trace, policy, subject, text FROM stored.notes;

CREATE OR REPLACE VIEW wait_stretches AS
SELECT
    w.trace, w.policy, w.job_id,
    greatest(w.from_s, s.from_s) AS from_s,
    least(w.until_s, s.until_s) AS until_s,
    s.cause, s.detail, s.root_cause
FROM stored.waits AS w
JOIN stored.stretches AS s
    ON s.trace = w.trace AND s.policy = w.policy AND s.kind = w.kind
    AND s.from_s < w.until_s AND w.from_s < s.until_s;
