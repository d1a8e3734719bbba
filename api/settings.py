"""The server's settings, from `FRAGLINE_*` variables and flags."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from platformdirs import user_data_path
from pydantic import AfterValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from store.errors import SetupError

_PREFIX = "FRAGLINE_"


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


def _core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, frozen=True)

    data: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] = Field(
        default_factory=lambda: user_data_path("fragline")
    )
    public_url: Annotated[str, AfterValidator(_base_url)] | None = None
    secret_key: Annotated[SecretStr, Field(min_length=16)] | None = None
    retry_base_ms: int = Field(default=10_000, ge=1, le=600_000)
    lease_ms: int = Field(default=15_000, ge=100, le=3_600_000)
    workers: int = Field(default_factory=_core_count, ge=1, le=1024)
    allow_private_endpoints: bool = False


def load_settings(**flags: Any) -> Settings:
    """A flag that was given wins over its variable."""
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
    """For an engine that is nobody's server: only the variables that tune it apply."""
    tuning = {"retry_base_ms", "lease_ms", "workers", "allow_private_endpoints"}
    unset = {name: field.default for name, field in Settings.model_fields.items()}
    return _validated({name: unset[name] for name in unset.keys() - tuning} | {"data": data})
