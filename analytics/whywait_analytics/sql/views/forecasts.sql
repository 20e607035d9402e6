-- When jobs will start, and how well that was foreseen in the past.

CREATE OR REPLACE VIEW forecasts AS
SELECT trace, forecasts.* EXCLUDE (trace), outdated
FROM stored.forecasts JOIN stored.studies USING (trace)
WHERE kind = 'forecast';

CREATE OR REPLACE VIEW backtests AS
SELECT trace, job_id, at_s, start_s, start_p10_s, start_p50_s, start_p90_s, method, outdated
FROM stored.backtest_samples JOIN stored.studies USING (trace)
WHERE kind = 'backtest' AND is_scored;
