-- What happened in each schedule, recorded or replayed.

-- A replay that ends with jobs stuck has failed. It is compared with nothing, and takes no job from the others.
CREATE OR REPLACE VIEW internal.failed_runs AS
SELECT DISTINCT trace, policy
FROM stored.outcomes
WHERE status IN ('pending', 'deadlocked', 'livelocked')
    AND (trace, policy) IN (SELECT (trace, policy) FROM stored.runs WHERE basis = 'replayed');

-- Every comparison of a trace's runs leaves these jobs out, and no others.
CREATE OR REPLACE VIEW internal.left_out_jobs AS
SELECT DISTINCT trace, job_id
FROM stored.outcomes ANTI JOIN internal.failed_runs USING (trace, policy)
WHERE status <> 'finished'
UNION
SELECT trace, job_id FROM stored.jobs WHERE carried;

CREATE OR REPLACE VIEW runs AS
SELECT
    trace, policy, basis, summary, oracle, settings, seed, kernel_seconds, stale,
    -- Two runs share a model if their [speed] tables agree, and the seeds with which jobs drew their models.
    CASE WHEN basis = 'replayed' AND regexp_matches(settings, '(?m)^\[speed\]\nmode = "model"')
        THEN 'model ' || left(md5(seed || regexp_extract_all(settings, '(?m)^\[speed[\].].*(?:\n[^\[\n].*)*')::TEXT), 6)
        ELSE 'recorded'
    END AS speed_model,
    (trace, policy) IN (SELECT (trace, policy) FROM internal.failed_runs) AS failed,
    regexp_matches(settings, '(?m)^\[sharing\]\nmode = "none"')
        AND trace IN (SELECT trace FROM stored.quotas) AS ignores_quotas,
    regexp_matches(settings, '(?m)^\[sharing\]\nmode = .*\npools = "merge"')
        AND trace IN (SELECT trace FROM stored.nodes GROUP BY trace HAVING count(DISTINCT coalesce(pool, '')) > 1)
        AS merges_pools,
    -- The words that describe a policy come before its first table.
    (trace, substr(settings, strpos(settings, '[order]'))) IN (
        SELECT (trace, substr(settings, strpos(settings, '[order]'))) FROM stored.site WHERE settings IS NOT NULL
    ) AND basis = 'replayed' AS is_site,
    checksum
FROM stored.runs LEFT JOIN (SELECT trace, checksum FROM stored.traces) USING (trace);

CREATE OR REPLACE VIEW outcomes AS
SELECT trace, policy, * EXCLUDE (trace, policy, reach), internal.size_class(gpus) AS job_size FROM stored.outcomes;

CREATE OR REPLACE VIEW allocations AS SELECT trace, policy, * EXCLUDE (trace, policy) FROM stored.allocations;
-- In runs stored by 0.1, all of history's ordering is unexplained.
CREATE OR REPLACE VIEW timeline AS
SELECT trace, policy, t.* EXCLUDE (trace, policy) REPLACE (
    coalesce(unexplained_gpu_s, CASE WHEN basis = 'replayed' THEN 0 ELSE ordering_gpu_s END) AS unexplained_gpu_s
)
FROM stored.timeline AS t JOIN stored.runs USING (trace, policy);

CREATE OR REPLACE VIEW notes AS SELECT trace, policy, subject, text FROM stored.notes;

CREATE OR REPLACE VIEW wait_stretches AS
SELECT
    w.trace, w.policy, w.job_id,
    greatest(w.from_s, s.from_s) AS from_s,
    least(w.until_s, s.until_s) AS until_s,
    s.cause, s.detail, s.root_cause,
    s.limit_name, s.limit_tenant, s.limit_user, s.limit_qos, s.limit_pool, s.limit_size, s.limit_used, s.blocker, s.factor
FROM stored.waits AS w
JOIN stored.stretches AS s
    ON s.trace = w.trace AND s.policy = w.policy AND s.kind = w.kind
    AND s.from_s < w.until_s AND w.from_s < s.until_s;
