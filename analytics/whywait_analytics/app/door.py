"""The page for a request that is refused. It says nothing of the workspace."""

from collections.abc import Sequence

from whywait_analytics.templating import templates


def door_page(message: str, query: Sequence[tuple[str, str]] | None) -> str:
    """With a query it asks for a token, and then goes on to the same address."""
    return templates().get_template("app/door.html").render(message=message, query=query)
