"""Fixtures for tests that tests/sdk runs, with `worker dev` and a proxy that breaks requests (tests/sdk/proxy_test.go)."""

import os
import uuid

import httpx
import pytest

import sandtrail


class Fault:
    """A URL for the API at which the first `times` requests that match are broken."""

    def __init__(self, kind, match, times=1, **details):
        proxy = os.environ["TEST_PROXY_URL"]
        self.url = (
            proxy + httpx.post(f"{proxy}/faults", json={"kind": kind, "match": match, "times": times, **details}).raise_for_status().text
        )

    def client(self, kind=sandtrail.Client, **options):
        return kind(self.url, os.environ["TEST_API_KEY"], **options)

    def matched(self):
        return int(httpx.get(f"{self.url}/matched").text)

    def await_held(self):
        httpx.get(f"{self.url}/held", timeout=None).raise_for_status()

    def release(self):
        httpx.post(f"{self.url}/release").raise_for_status()


@pytest.fixture
def fault():
    return Fault


@pytest.fixture
def name():
    return f"test-{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def client():
    with sandtrail.Client() as client:
        yield client


@pytest.fixture(scope="session")
def workspace(client):
    """Tests that share it keep to paths of their own."""
    with client.create_workspace(f"shared-{uuid.uuid4().hex}", runtime="python") as workspace:
        yield workspace
