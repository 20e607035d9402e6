"""The scheduler: one event loop, whose parts a policy switches on."""
