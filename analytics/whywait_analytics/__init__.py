"""Views, charts and report pages over stored traces and runs. Private: use `whywait`."""
