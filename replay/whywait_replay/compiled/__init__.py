"""How the kernel is compiled: its decorators, its records, and how state is passed."""
