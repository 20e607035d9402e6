# Written once by whywait; your changes are kept.
nux:
  enabled: false
telemetry:
  enabled: false

# One database for all runs. The default sets up one for each, which adds seconds to every command.
event_log_storage:
  module: dagster._core.storage.event_log
  class: ConsolidatedSqliteEventLogStorage
  config:
    base_dir: {env: DAGSTER_HOME}

# Steps log through Dagster's event log, so there is no output to capture.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

# Limits go by tag, so that a long `whywait run` takes no slot from the UI.
concurrency:
  runs:
    max_concurrent_runs: -1
    tag_concurrency_limits:
      - {key: dagster/backfill, limit: 2}
      - {key: dagster/schedule_name, limit: 1}
