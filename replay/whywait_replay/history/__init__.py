"""History as a schedule: recorded starts, on recorded nodes or inferred ones."""
