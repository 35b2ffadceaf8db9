import uuid

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests

from sandtrail.deepagents import SandtrailBackend


class TestSandtrailBackend(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self, client):
        with client.create_workspace(f"conformance-{uuid.uuid4().hex}", runtime="python") as workspace:
            yield SandtrailBackend(workspace)
