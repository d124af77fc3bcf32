"""`/authz/forward/{service}`."""

from protem.api.authz import Authz


class Gateway(Authz):
    pass
