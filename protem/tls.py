"""Checking TLS files at the start, where a mistake can still be told in one line."""

import ssl
from pathlib import Path

from protem.domain.errors import Invalid


def check_pair(prefix: str, cert: Path | None, key: Path | None) -> None:
    """`<prefix>_CERT_FILE` and `<prefix>_KEY_FILE` are both unset, or belong together."""
    if cert is None and key is None:
        return
    names = f"{prefix}_CERT_FILE and {prefix}_KEY_FILE"
    if cert is None or key is None:
        raise Invalid("invalid_setting", f"Set both {names}, or neither.")
    try:
        # An empty password, or OpenSSL would ask for one on the terminal.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except OSError as error:
        raise Invalid(
            "invalid_setting",
            f"{names} must be a certificate and its unencrypted key, in PEM. "
            f"{cert} and {key} cannot be used: {_cause(error)}.",
        ) from None


def check_authority(name: str, ca: Path | None) -> None:
    try:
        if ca is not None:
            ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise Invalid(
            "invalid_setting",
            f"{name} must hold certificates in PEM. {ca} cannot be used: {_cause(error)}.",
        ) from None


def _cause(error: OSError) -> str | None:
    if isinstance(error, ssl.SSLError):
        return (error.reason or "unreadable").lower().replace("_", " ")
    return error.strerror
