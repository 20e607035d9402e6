"""The Python interface: thin, workspace-free callers of the readers, the engine and the analytics."""
