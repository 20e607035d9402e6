"""kubectl dumps of Kueue's objects, Pods and Nodes, merged over any number of snapshots."""
