"""Setting up: a workload under a policy becomes the tables that compiled code works on."""
