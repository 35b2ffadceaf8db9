import os
import socket

import pytest
from e2b import Sandbox

# Without these the SDK would call E2B itself.
assert os.environ["E2B_API_URL"].startswith("http://127.0.0.1:")
assert os.environ["E2B_SANDBOX_URL"].startswith("http://127.0.0.1:")


@pytest.fixture
def create():
    made = []

    def create_sandbox(template=None, kind=Sandbox, **options):
        made.append(kind.create(template, **options))
        return made[-1]

    yield create_sandbox
    for sandbox in made:
        sandbox.kill()


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox.create(timeout=1800, envs={"SHARED": "by all"}) as shared:
        yield shared


@pytest.fixture(autouse=True)
def names_under_localhost(monkeypatch):
    """Browsers send these to loopback, and not every resolver does."""
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *a, **k: resolve("127.0.0.1" if host.endswith(".localhost") else host, *a, **k))
