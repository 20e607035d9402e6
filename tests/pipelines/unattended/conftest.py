import pytest


@pytest.fixture
def drop(workspace):
    def write(name, content):
        path = workspace.inbox / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def settings(workspace):
    def write(text):
        workspace.root.mkdir(exist_ok=True)
        workspace.settings.write_bytes(text.encode())

    return write
