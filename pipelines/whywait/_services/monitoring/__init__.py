"""Objectives, metrics, and measured GPU use.

- `verdicts` reads from the views whether the objectives are met.
- `metrics` writes the headline figures for Prometheus, and `alerts.yml` has rules for them.
- `measuring` imports readings from the `sources`, `merging` adds them to those stored, and `use` joins them
  to history. `text` puts the result in words.
"""
