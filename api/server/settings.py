"""The server's settings, from `FRAGLINE_*` variables and flags."""

import os
import re
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    FilePath,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from fragline.validation import MAX_SAFE_INTEGER
from scheduler.rules.retention import Retention, Rule
from stepruntime.process.cores import core_count
from stepruntime.process.protocol import DEFAULT_FACE_MODEL, DEFAULT_TEXT_MODEL
from store.errors import SetupError
from store.files.quotas import Limit, Limits

_PREFIX = "FRAGLINE_"
_DAY_MS = 86_400_000


class Role(StrEnum):
    API = "api"
    INGEST = "ingest"
    WINDOWER = "windower"
    SCHEDULER = "scheduler"
    WORKER = "worker"


ALL_ROLES = frozenset(Role)


def _base_url(url: str) -> str:
    if not url.startswith(("http://", "https://")) or any(each in url for each in "?# "):
        raise ValueError("it must look like https://video.example.com")
    return url.rstrip("/")


def _postgres_url(url: SecretStr) -> SecretStr:
    scheme, _, rest = url.get_secret_value().strip().partition("://")
    if scheme not in ("postgres", "postgresql", "postgresql+asyncpg"):
        raise ValueError("it must look like postgresql://USER:PASSWORD@HOST/NAME, or be unset")
    return SecretStr(f"postgresql://{rest}")


def _s3_url(url: str) -> str:
    if not re.fullmatch(r"s3://[\w.-]+(/[^?#\s]*)?", url.strip()):
        raise ValueError("it must look like s3://BUCKET/PREFIX, with a host in AWS_ENDPOINT_URL")
    return url.strip()


def _kafka_servers(text: str) -> str:
    servers = text.replace(",", " ").split()
    forms = [re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:.]+\])(?::(\d{1,5}))?", s) for s in servers]
    if not forms or not all(form and int(form[2] or 0) < 1 << 16 for form in forms):
        raise ValueError("it must look like HOST:9092,HOST:9092")
    return ",".join(servers)


def _origins(given: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(map(_origin, given.replace(",", " ").split() if isinstance(given, str) else given))


def _origin(text: str) -> str:
    """Return an origin as a browser sends it: in lower case, without the scheme's usual port."""
    origin = text.lower().removesuffix("/")
    form = r"\*|[a-z][a-z0-9+.-]*://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:[0-9]{1,5})?"
    if not re.fullmatch(form, origin):
        raise ValueError(f"{text!r} must look like https://app.example.com, with no path, or be *")
    return re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", origin)


def _paths(given: str | Sequence[Path]) -> Sequence[Path | str]:
    return [*filter(None, given.split(os.pathsep))] if isinstance(given, str) else given


def _retention_rules(given: str | Sequence[Rule]) -> tuple[Rule, ...]:
    if not isinstance(given, str):
        return tuple(given)
    return tuple(_retention_rule(each.strip()) for each in given.split(",") if each.strip())


def _retention_rule(text: str) -> Rule:
    form = re.fullmatch(r"([^=]+?)\s*(?:=\s*(.*?))?\s*:\s*(\d{1,5}(?:\.\d+)?)d?", text)
    if form is None or not float(form[3]):
        raise ValueError(f"{text!r} must be a label and its days, as in kind=event:365")
    return Rule(form[1], form[2], round(float(form[3]) * _DAY_MS))


_Count = Annotated[int, Field(ge=1, le=MAX_SAFE_INTEGER)]
_Size = Annotated[ByteSize, Field(ge=1, le=MAX_SAFE_INTEGER)]
_Rate = Annotated[float, Field(ge=0.1, le=1e9)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, frozen=True)

    data: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] = Field(
        default_factory=lambda: user_data_path("fragline")
    )
    public_url: Annotated[str, AfterValidator(_base_url)] | None = None
    secret_key: Annotated[SecretStr, Field(min_length=16)] | None = None
    retry_base_ms: int = Field(default=10_000, ge=1, le=600_000)
    lease_ms: int = Field(default=15_000, ge=100, le=3_600_000)
    idle_upload_ms: int = Field(default=7 * 86_400_000, ge=1000, le=3650 * 86_400_000)
    reconnect_ms: int = Field(default=600_000, ge=100, le=7 * 86_400_000)
    retention_days: float | None = Field(default=None, gt=0, le=36_500)
    retention_rules: Annotated[tuple[Rule, ...], NoDecode, BeforeValidator(_retention_rules)] = ()
    silent_after_ms: int = Field(default=_DAY_MS, ge=100, le=3650 * _DAY_MS)
    reserve_bytes: _Size | None = None  # by default, a share of the disk
    workers: int = Field(default_factory=core_count, ge=1, le=1024)
    steps: Annotated[tuple[Path, ...], NoDecode, BeforeValidator(_paths)] = ()
    only_steps: bool = False
    max_calls: int = Field(default=256, ge=1, le=65_536)
    allow_private_endpoints: bool = False
    allowed_origins: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_origins)] = ()
    log_level: Annotated[Literal["debug", "info", "warning"], BeforeValidator(str.lower)] = "info"
    log_format: Annotated[Literal["text", "json"], BeforeValidator(str.lower)] = "text"

    # docs/operations/access.md works out what 1000 cameras need. They may all share one key.
    org_open_uploads: _Count = 20_000
    key_open_uploads: _Count = 10_000
    org_stored_bytes: _Size = ByteSize(9 * 10**15)
    key_stored_bytes: _Size = ByteSize(8 * 10**15)
    org_requests_per_s: _Rate = 20_000
    key_requests_per_s: _Rate = 10_000

    whisper_model: str = "openai/whisper-base"
    face_model: str = DEFAULT_FACE_MODEL
    text_model: str = DEFAULT_TEXT_MODEL

    database_url: Annotated[SecretStr, AfterValidator(_postgres_url)] | None = None
    database_connections: int = Field(default=8, ge=2, le=256)

    s3_url: Annotated[str, AfterValidator(_s3_url)] | None = None
    cache_mb: int = Field(default=1024, ge=1)

    kafka: Annotated[str, AfterValidator(_kafka_servers)] | None = None
    kafka_prefix: str = Field(default="", pattern=r"^[A-Za-z0-9._-]{0,200}$")
    kafka_partitions: int = Field(default=12, ge=1, le=4096)
    kafka_replication: int | None = Field(default=None, ge=1, le=32)
    kafka_tls: bool = False
    kafka_ca_file: FilePath | None = None
    kafka_cert_file: FilePath | None = None
    kafka_key_file: FilePath | None = None
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None

    @property
    def limits(self) -> Limits:
        return Limits(
            org=Limit(self.org_open_uploads, int(self.org_stored_bytes), self.org_requests_per_s),
            key=Limit(self.key_open_uploads, int(self.key_stored_bytes), self.key_requests_per_s),
        )

    @property
    def retention(self) -> Retention:
        default_ms = round(self.retention_days * _DAY_MS) if self.retention_days else None
        return Retention(default_ms, self.retention_rules)

    @model_validator(mode="after")
    def _work_together(self) -> Self:
        fields = type(self).model_fields
        for name, needed in _NEEDS:
            if getattr(self, name) != fields[name].default and not getattr(self, needed):
                raise ValueError(f"{_PREFIX}{name.upper()} needs {_PREFIX}{needed.upper()} too.")
        return self


_NEEDS = [
    ("database_url", "secret_key"),  # or each machine would make one of its own
    *((name, "kafka") for name in Settings.model_fields if name.startswith("kafka_")),
    ("kafka_ca_file", "kafka_tls"),
    ("kafka_cert_file", "kafka_tls"),
    ("kafka_key_file", "kafka_cert_file"),
    ("kafka_sasl_mechanism", "kafka_username"),
    ("kafka_username", "kafka_password"),
    ("kafka_password", "kafka_username"),
]


def load_settings(**flags: Any) -> Settings:
    """Read the settings. A flag that was given wins over its variable."""
    return _validated({name: value for name, value in flags.items() if value})


def _validated(values: dict[str, Any]) -> Settings:
    try:
        return Settings(**values)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        if not first["loc"]:
            raise SetupError(problem) from None
        name = _PREFIX + str(first["loc"][0]).upper()
        raise SetupError(f"{name} is not valid: {problem[0].lower()}{problem[1:]}.") from None


def embedded_settings(data: Path) -> Settings:
    """Return settings for an engine that is nobody's server: only its tuning variables apply."""
    tuning = {"retry_base_ms", "lease_ms", "workers", "allow_private_endpoints"}
    tuning |= {"whisper_model", "face_model", "text_model"}
    unset = {name: field.default for name, field in Settings.model_fields.items()}
    return _validated({name: unset[name] for name in unset.keys() - tuning} | {"data": data})
