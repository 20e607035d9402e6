"""What happens with nobody watching. `refreshing` calls the rest in order.

`inbox` moves dropped files, `intake` finds whose they are, and `history` adds them to that cluster's trace.
"""
