"""Verifies the webhooks that the API sends."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal

import standardwebhooks
from pydantic import TypeAdapter

from ._errors import WebhookVerificationError
from ._models import BatchProgress, JobSummary, Model


class JobEnded(Model):
    type: Literal["job.ended"]
    timestamp: datetime
    data: JobSummary


class BatchEnded(Model):
    type: Literal["batch.ended"]
    timestamp: datetime
    data: BatchProgress


_PAYLOAD = TypeAdapter[JobEnded | BatchEnded](JobEnded | BatchEnded)


def verify_webhook(secret: str, body: bytes | str, headers: Mapping[str, str]) -> JobEnded | BatchEnded:
    """Checks the signature and the age of a request, whose body must be exactly as it arrived, and returns what it says."""
    if not secret:
        raise ValueError("the secret is empty")
    verifier = standardwebhooks.Webhook(secret)
    try:
        payload = verifier.verify(body, dict(headers))
    # The library lets a ValueError out for a malformed signature or body.
    except (standardwebhooks.WebhookVerificationError, ValueError) as error:
        raise WebhookVerificationError(f"the webhook is not authentic: {error}") from error
    return _PAYLOAD.validate_python(payload)
