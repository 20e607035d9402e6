"""The one error that users see."""


class WhywaitError(Exception):
    """Bad input or an unusable workspace. The message names the place and the remedy."""


def with_remedy(error: OSError) -> str:
    return f"{error}. Check the path, its permissions and the free space, then run this again."
