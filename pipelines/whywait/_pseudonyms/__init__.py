"""Keyed stand-ins for a site's names: `names` makes them, and `traces` and `policies` put them in."""
