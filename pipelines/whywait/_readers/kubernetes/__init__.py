"""kubectl dumps of Kueue's objects, Pods and Nodes, merged over any number of snapshots."""

from whywait._readers.kubernetes.reader import read, recognises

__all__ = ["read", "recognises"]
