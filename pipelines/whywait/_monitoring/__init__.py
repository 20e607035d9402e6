"""Service levels, metrics, and measured GPU use.

- `objectives` reads the file, `listing` hands it to the views, and `verdicts` reads the results from them.
- `metrics` writes the headline figures for Prometheus, and `alerts.yml` has rules for them.
- `measuring` takes readings from the `sources`, `merging` adds them to those stored, and `use` joins them
  to history. `telling` puts the result in words.
"""
