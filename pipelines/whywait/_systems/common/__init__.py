"""Shared by all systems: the protocol, a draft and its finishing, and a configuration's translation."""
