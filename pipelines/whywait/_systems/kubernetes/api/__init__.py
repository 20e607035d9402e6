"""The objects of Kubernetes and Kueue, as both a trace and a policy read them."""
