"""All other tests find `worker dev` unaided."""

import os
import socket

import pytest

import sandtrail

URL, KEY = os.environ["TEST_API_URL"], os.environ["TEST_API_KEY"]


def test_variables_come_before_worker_dev(monkeypatch, fault):
    counted = fault("refuse", "GET /v1/runtimes", times=0)
    monkeypatch.setenv("SANDTRAIL_API_URL", counted.url + "/")
    monkeypatch.setenv("SANDTRAIL_API_KEY", KEY)
    assert sandtrail.Client().runtimes()
    assert counted.matched() == 1
    with pytest.raises(sandtrail.AuthenticationError):
        sandtrail.Client(api_key="wrong").runtimes()


@pytest.mark.parametrize(
    ("variables", "arguments", "message"),
    [
        ({}, {"url": URL}, "no key"),
        ({"SANDTRAIL_API_URL": URL}, {}, "no key"),
        ({}, {"api_key": KEY}, "no URL"),
        ({"SANDTRAIL_API_KEY": KEY}, {}, "no URL"),
        ({"SANDTRAIL_API_URL": URL, "SANDTRAIL_API_KEY": KEY}, {"url": URL + "/other"}, "belongs to SANDTRAIL_API_URL"),
        ({}, {"url": "127.0.0.1", "api_key": KEY}, "must have the form"),
        ({}, {"url": URL, "api_key": KEY + "\n"}, "line break"),
    ],
)
def test_a_key_goes_only_to_its_own_url(monkeypatch, variables, arguments, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(sandtrail.ConfigurationError, match=message) as error:
        sandtrail.Client(**arguments)
    assert KEY not in str(error.value)


def test_no_api(monkeypatch, tmp_path):
    monkeypatch.delenv("XDG_STATE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(sandtrail.ConfigurationError, match="start `worker dev`"):
        sandtrail.Client()
    with socket.socket() as stopped:
        stopped.bind(("127.0.0.1", 0))
        env = tmp_path / ".local/state/sandtrail/dev/env"
        env.parent.mkdir(parents=True)
        env.write_text(f"export SANDTRAIL_API_KEY='k'\nexport SANDTRAIL_API_URL='http://127.0.0.1:{stopped.getsockname()[1]}'\n")
        with pytest.raises(sandtrail.APIConnectionError, match="worker dev") as error:
            sandtrail.Client(retries=1).run(cmd="true")
    assert not error.value.may_have_run
