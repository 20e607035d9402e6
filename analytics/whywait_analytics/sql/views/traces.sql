-- What the sources said. Comments on views and columns are in ../comments.toml.

CREATE OR REPLACE VIEW traces AS
SELECT trace, format, origin, credit, calendar, observed_until_s, checksum FROM stored.traces;

CREATE OR REPLACE VIEW jobs AS SELECT trace, * EXCLUDE (trace) FROM stored.jobs;
CREATE OR REPLACE VIEW worker_groups AS SELECT trace, * EXCLUDE (trace) FROM stored."groups";
CREATE OR REPLACE VIEW attempts AS SELECT trace, * EXCLUDE (trace) FROM stored.attempts;
CREATE OR REPLACE VIEW nodes AS SELECT trace, * EXCLUDE (trace) FROM stored.nodes;
CREATE OR REPLACE VIEW quotas AS SELECT trace, * EXCLUDE (trace) FROM stored.quotas;
CREATE OR REPLACE VIEW excluded AS SELECT trace, job_id, reason FROM stored.excluded;
CREATE OR REPLACE VIEW assumptions AS SELECT trace, subject, text FROM stored.assumptions;
CREATE OR REPLACE VIEW sites AS SELECT trace, * EXCLUDE (trace) FROM stored.site;
CREATE OR REPLACE VIEW dependencies AS SELECT trace, * EXCLUDE (trace) FROM stored.dependencies;
CREATE OR REPLACE VIEW reservations AS SELECT trace, * EXCLUDE (trace) FROM stored.reservations;
CREATE OR REPLACE VIEW qos AS SELECT trace, * EXCLUDE (trace) FROM stored.qos;
CREATE OR REPLACE VIEW statements AS SELECT trace, * EXCLUDE (trace) FROM stored.statements;
CREATE OR REPLACE VIEW pending_jobs AS SELECT trace, * EXCLUDE (trace) FROM stored.pending_jobs;
