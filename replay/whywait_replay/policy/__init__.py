"""Policies are data: a frozen record of independent parts. Presets are TOML files beside this one."""
