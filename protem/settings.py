"""Every setting, read from `PROTEM_*` environment variables."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    Field,
    HttpUrl,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from protem.domain.arguments import MAX_DEPTH
from protem.domain.errors import Invalid

DAY = 86_400


def _origin(value: str) -> str:
    url = HttpUrl(value)
    if url.path != "/" or url.query or url.fragment or url.username:
        raise ValueError("must be a scheme and a host only, such as https://protem.example.com")
    return str(url).rstrip("/")


def _issuer(value: str) -> str:
    url = HttpUrl(value)
    is_local = url.host in ("127.0.0.1", "localhost", "[::1]")
    if url.query or url.fragment or (url.scheme != "https" and not is_local):
        raise ValueError("must be the provider's https:// issuer URL")
    # As it was typed, because it is compared exactly with the `iss` claim.
    return value


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="PROTEM_", env_ignore_empty=True, hide_input_in_errors=True, frozen=True
    )

    data_dir: Path = Path(".protem")
    database_url: SecretStr | None = None
    issuer_key_file: Path | None = None

    host: str = "127.0.0.1"
    port: int = Field(default=9191, ge=0, le=65535)
    public_url: Annotated[str, AfterValidator(_origin)] | None = None
    tls_cert_file: Path | None = None
    tls_key_file: Path | None = None

    temporal_address: str = "127.0.0.1:7233"
    temporal_namespace: str = "default"
    temporal_task_queue: str = "protem"
    temporal_ui_url: str | None = None
    temporal_tls: bool = False
    temporal_tls_ca_file: Path | None = None
    temporal_tls_cert_file: Path | None = None
    temporal_tls_key_file: Path | None = None
    temporal_api_key: SecretStr | None = None
    workflow_query: Literal["once", "always"] = "once"
    sweep_seconds: PositiveFloat = 2

    max_body_bytes: PositiveInt = 64 * 1024
    max_held_body_bytes: PositiveInt = 10 * 1024 * 1024
    max_held_total_bytes: PositiveInt = 256 * 1024 * 1024
    max_reason_chars: PositiveInt = 2000
    max_resource_chars: PositiveInt = 2048
    max_name_chars: PositiveInt = 256
    max_arguments_depth: int = Field(default=MAX_DEPTH, ge=1, le=128)
    max_pending: PositiveInt = 50
    rate_limit: PositiveInt = 1000
    pending_seconds: PositiveFloat = 3600
    denial_cooldown_seconds: float = Field(default=60, ge=0)
    egress_approval_timeout: PositiveFloat = Field(
        default=120,
        validation_alias=AliasChoices("EGRESS_APPROVAL_TIMEOUT", "PROTEM_EGRESS_APPROVAL_TIMEOUT"),
    )
    upstream_timeout_seconds: PositiveFloat = 60
    mcp_hold_seconds: float = Field(default=20, ge=0)
    max_mcp_processes: PositiveInt = 32
    token_seconds: PositiveInt = 90 * DAY
    max_token_seconds: PositiveInt = 366 * DAY

    session_seconds: PositiveInt = 12 * 3600
    oidc_issuer: Annotated[str, AfterValidator(_issuer)] | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_scope: str = "openid email profile"
    oidc_claim: str = "email"

    notices_file: Path | None = None

    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    metrics_host: str = "127.0.0.1"
    metrics_port: int | None = Field(default=None, ge=1, le=65535)
    drain_seconds: PositiveFloat = 10

    @model_validator(mode="after")
    def _nothing_half_set(self) -> Self:
        oidc = self.oidc_issuer or self.oidc_client_id or self.oidc_client_secret
        if oidc and not (self.oidc_issuer and self.oidc_client_id):
            raise ValueError("Set both PROTEM_OIDC_ISSUER and PROTEM_OIDC_CLIENT_ID, or neither.")
        if (self.tls_cert_file is None) != (self.tls_key_file is None):
            raise ValueError("Set both PROTEM_TLS_CERT_FILE and PROTEM_TLS_KEY_FILE, or neither.")
        return self

    @classmethod
    def load(cls, **overrides: Any) -> "Settings":
        """The environment's settings, under the `overrides` that are not None."""
        try:
            return cls(**{name: value for name, value in overrides.items() if value is not None})
        except ValidationError as error:
            problems = (_problem(e["loc"], e["msg"]) for e in error.errors())
            raise Invalid("invalid_setting", "\n".join(problems)) from None

    @property
    def local_url(self) -> str:
        host = "127.0.0.1" if self.host in ("0.0.0.0", "::") else self.host
        scheme = "https" if self.tls_cert_file else "http"
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{self.port}"

    @property
    def url(self) -> str:
        """Where people and verifiers reach Protem."""
        return self.public_url or self.local_url

    @property
    def store_url(self) -> str:
        if self.database_url:
            return self.database_url.get_secret_value()
        return f"sqlite:///{self.data_dir.absolute() / 'protem.db'}"

    @property
    def key_file(self) -> Path:
        return self.issuer_key_file or self.data_dir / "issuer.jwk"


def _problem(location: tuple[int | str, ...], message: str) -> str:
    message = message.removeprefix("Value error, ")
    if not location:
        return message
    name = str(location[0])
    return f"{name if name.isupper() else f'PROTEM_{name.upper()}'}: {message}"
