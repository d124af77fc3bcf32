"""Every error that Protem raises. Each has a stable code, and a message that says what to do."""

from typing import ClassVar


class ProtemError(Exception):
    """The root of Protem's errors. `status` is the HTTP status that stands for it."""

    status: ClassVar[int] = 500

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class Malformed(ProtemError):
    """The request cannot be read."""

    status = 400


class Unauthenticated(ProtemError):
    """The token is missing, unknown, expired or revoked."""

    status = 401


class Forbidden(ProtemError):
    """The caller may not do this, and no approval would change that."""

    status = 403


class NotFound(ProtemError):
    """There is no such thing, or the caller may not see it."""

    status = 404


class Conflict(ProtemError):
    """The thing is no longer in a state that permits this."""

    status = 409


class TooLarge(ProtemError):
    """A body is past its limit."""

    status = 413


class Invalid(ProtemError):
    """The input was read, and breaks a rule."""

    status = 422


class TooMany(ProtemError):
    """Over a rate or a cap. It may work after `retry_after` seconds."""

    status = 429

    def __init__(self, code: str, message: str, retry_after: int = 1) -> None:
        super().__init__(code, message)
        self.retry_after = retry_after


class HeaderTooLarge(ProtemError):
    """A header is past its limit."""

    status = 431


class Unavailable(ProtemError):
    """Protem could not decide or record. This never means allow."""

    status = 503
