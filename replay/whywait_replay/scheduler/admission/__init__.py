"""Admission as in Kueue: `cycles` over tenants' first jobs, which choose `flavors` and `victims`."""
