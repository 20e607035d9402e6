"""Published traces: where they are, how to read them, and what they must add up to."""
