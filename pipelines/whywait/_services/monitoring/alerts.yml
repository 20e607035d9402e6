# Example alert rules for the metrics that `whywait metrics` writes. Adjust the thresholds to your site.
# They alert on history only: a replay is a what-if, and has basis="replayed".
groups:
  - name: whywait
    rules:
      - alert: WhywaitObjectiveMissed
        expr: whywait_objective_missed{basis!="replayed"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.trace }} misses the objective: {{ $labels.objective }}"

      - alert: WhywaitObjectiveHasNoData
        expr: whywait_objective_met{basis!="replayed"} + whywait_objective_missed == 0
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.trace }} has no data for the objective: {{ $labels.objective }}"

      - alert: WhywaitObjectivesUnreadable
        expr: whywait_objectives_readable == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No objective of {{ $labels.trace }} is judged. `whywait check` says why."

      - alert: WhywaitFragmentationCausesMostWaiting
        expr: >-
          whywait_wait_cause_ratio{basis!="replayed", cause="fragmentation"} > 0.5
          and ignoring (cause, statistic) whywait_wait_seconds{statistic="mean"} > 600
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Fragmentation causes {{ $value | humanizePercentage }} of the waiting on {{ $labels.trace }}"

      - alert: WhywaitAllocatedGpusAreIdle
        expr: whywait_measured_idle_ratio > 0.25 and whywait_measured_gpu_seconds > 100 * 3600
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the measured, allocated GPU time on {{ $labels.trace }} was idle"

      # Eight days suits weekly exports. Add trace="NAME" if the workspace also holds finished traces.
      - alert: WhywaitTraceIsStale
        expr: time() - whywait_trace_end_timestamp_seconds{origin="recorded"} > 8 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.trace }} has had no new jobs for over eight days"
