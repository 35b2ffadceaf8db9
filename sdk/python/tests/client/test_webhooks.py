from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import sandtrail


class Receiver(HTTPServer):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.server.request = self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)
            self.send_response(204)
            self.end_headers()

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/?a=b&c"

    def receive(self):
        self.handle_request()
        return self.request


def test_a_jobs_webhook(client):
    secret = client.webhook_secret()
    with Receiver() as receiver:
        job = client.submit(cmd="exit 3", webhook=receiver.url)
        body, headers = receiver.receive()
        event = sandtrail.verify_webhook(secret, body, headers)
        assert (event.type, event.data.id, event.data.exit_code) == ("job.ended", job.id, 3)
        while client.webhook_delivery(job.id).state != "delivered":
            pass
        assert client.resend_webhook(job.id).url == receiver.url
        assert sandtrail.verify_webhook(secret, *receiver.receive()) == event

    headers = {name.lower(): value for name, value in headers.items()}
    for forged in [
        (secret, body.replace(b"failed", b"succeeded"), headers),
        (secret, b"\xff", headers),
        (secret, body, {}),
        (secret, body, headers | {"webhook-signature": "nonsense"}),
        (secret, body, headers | {"webhook-timestamp": "1"}),
        ("whsec_" + "A" * 32, body, headers),
    ]:
        with pytest.raises(sandtrail.WebhookVerificationError):
            sandtrail.verify_webhook(*forged)


def test_a_batchs_webhook(client):
    with Receiver() as receiver:
        batch = client.submit_batch([{"cmd": "true"}], webhook=receiver.url)
        event = sandtrail.verify_webhook(client.webhook_secret(), *receiver.receive())
    assert (event.type, event.data.id, event.data.statuses) == ("batch.ended", batch.id, {"succeeded": 1})
