"""Why jobs are pending now and when they will start, and backtests of that."""
