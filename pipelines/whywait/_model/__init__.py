"""The stored model: what readers produce, what runs produce, and the columns of both."""
