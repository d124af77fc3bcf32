"""The one error that verification raises."""

from protem.domain.errors import Forbidden


class CredentialError(Forbidden):
    """Something signed was refused. `code` names the cause; docs/credentials.md lists them all."""
