"""Why jobs wait in a shared GPU cluster, and what to change."""
