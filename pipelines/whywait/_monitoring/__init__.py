"""Service levels, metrics, and measured GPU use.

- `objectives` reads the file, `listing` hands it to the views, and `verdicts` reads the results from them.
- `metrics` writes the headline figures for Prometheus, and `alerts.yml` has rules for them.
- `measuring` takes readings from the `sources`, stores them, and has `use` join them to history.
"""
