"""The one error that users see."""


class WhywaitError(Exception):
    """Bad input or an unusable workspace. The message names the place and the remedy."""
