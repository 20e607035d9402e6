"""From stored traces and runs to what people read. Private: use `whywait`.

views -> queries -> facts -> findings -> report/, summary/ and explain/, with charts/ for the pictures.
"""
