"""Native files in, a trace out."""
