"""The errors that the SDK raises. A program's own failure is not an error: it is a result's status."""

from ._models import Problem, Result


class SandtrailError(Exception):
    """The base of all of the SDK's errors."""


class ConfigurationError(SandtrailError):
    """No API was found, or its URL or key is unusable."""


class APIConnectionError(SandtrailError):
    """No complete answer came. If `may_have_run` is true, the request may have taken effect."""

    def __init__(self, message: str, may_have_run: bool = True) -> None:
        super().__init__(message)
        self.may_have_run = may_have_run


class APIError(SandtrailError):
    """The API refused a request. `code` says why, `field` what was wrong, and `position` which job of a batch."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.status, self.code, self.detail = problem.status, problem.code, problem.detail
        self.field, self.reason, self.position = problem.field, problem.reason, problem.position
        self.retry_after = 0

    def __str__(self) -> str:
        place = "" if self.position is None else f"job {self.position}: "
        return f"{place}{self.detail} ({self.status} {self.code})"


class AuthenticationError(APIError):
    """The key is unknown, expired or revoked, or lacks a scope."""


class NotFoundError(APIError):
    """The tenant has no such job, batch, workspace, snapshot or file."""


class ConflictError(APIError):
    """The request does not fit the present state, as when a name or a key is taken."""


class InvalidRequestError(APIError):
    """The request is malformed or too large, or a field is unknown or wrong."""


class RateLimitError(APIError):
    """The request was over a limit on rates, streams or queued jobs on every try."""


class WorkspaceOpenError(SandtrailError):
    """The job that opens a workspace did not succeed, so the name is still free."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        result = self.result
        return f"the workspace {result.workspace} did not open ({result.status}): {result.message}\n{result.setup_output[-2000:]}".rstrip()


class WebhookVerificationError(SandtrailError):
    """A webhook's signature or timestamp is missing or wrong."""


_BY_STATUS: dict[int, type[APIError]] = {
    400: InvalidRequestError,
    401: AuthenticationError,
    403: AuthenticationError,
    404: NotFoundError,
    409: ConflictError,
    413: InvalidRequestError,
    422: InvalidRequestError,
    429: RateLimitError,
}


def error_for(problem: Problem) -> APIError:
    return _BY_STATUS.get(problem.status, APIError)(problem)
