"""What batch schedulers share: a log of finished runs, a listing of the queue, nodes and limits."""
