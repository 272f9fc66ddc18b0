"""Settings. Each is a `RECSERVE_*` environment variable; docs/production.md lists them."""

import re
import sys
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, ByteSize, Field, PositiveFloat, PositiveInt, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

_HOST = r"(\[[^@/\]]*\]|[^@/:?,]*)(:\d+)?"
_DATABASE_URL = re.compile(rf"postgres(ql)?(\+psycopg)?://([^@/?]*@)?{_HOST}(,{_HOST})*(/[^@]*)?")


def _split(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


Words = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]


class Limits(BaseSettings):
    """The largest request that is accepted."""

    model_config = SettingsConfigDict(env_prefix="RECSERVE_", env_ignore_empty=True, frozen=True)

    max_upload_bytes: ByteSize = ByteSize(4 << 30)
    max_json_bytes: ByteSize = ByteSize(256 << 20)
    max_expanded_bytes: ByteSize = ByteSize(8 << 30)
    max_json_depth: PositiveInt = 32
    max_rows: PositiveInt = 200_000_000
    max_columns: PositiveInt = 20_000
    max_n: PositiveInt = 10_000
    max_k: PositiveInt = 10_000
    max_factors: PositiveInt = 1024
    max_answer_values: PositiveInt = 20_000_000
    max_fit_memory: ByteSize | None = None
    max_token_body_bytes: ByteSize = ByteSize(32 << 10)
    max_token_answer_values: PositiveInt = 50_000

    @staticmethod
    def variable(limit: str) -> str:
        """The environment variable that raises `limit`, for the message of a refusal."""
        return f"RECSERVE_{limit.upper()}"


class Settings(Limits):
    """Everything that an operator can set."""

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    models: Path = Path("models")
    demo: bool = False
    threads: PositiveInt | None = None
    warm: bool = True
    fit_niceness: int = Field(10, ge=0, le=19)

    workers: int = Field(1, ge=1, le=256)
    database_url: str | None = Field(None, repr=False)
    artefacts: str | None = Field(None, pattern=r"^s3://[^/]", validate_default=True)
    dask_scheduler: str | None = None
    dask_wait_seconds: PositiveFloat = 60
    data_locations: Words = ()
    partition_rows: PositiveInt = 2_000_000

    api_keys: Words = Field((), repr=False)
    read_keys: Words = Field((), repr=False)
    event_keys: Words = Field((), repr=False)
    cors_origins: Words = ()

    keep_versions: int = Field(5, ge=0)
    max_loaded_bytes: ByteSize | None = None
    max_queued_jobs: PositiveInt = 64
    max_running_jobs: int | None = Field(None, ge=0)
    max_concurrent_requests: PositiveInt = 1024
    max_requests_per_second: PositiveFloat = 50_000
    max_token_requests_per_minute: PositiveInt = 1200
    max_token_events_per_minute: PositiveInt = 120
    send_timeout_seconds: PositiveFloat = 60

    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @field_validator("workers")
    @classmethod
    def _on_linux(cls, workers: int) -> int:
        if workers > 1 and sys.platform != "linux":
            raise ValueError("more than one needs Linux")
        return workers

    @field_validator("database_url")
    @classmethod
    def _for_postgres(cls, url: str | None) -> str | None:
        # Otherwise part of the password is taken for the host, and quoted in errors.
        if url and not _DATABASE_URL.fullmatch(url):
            raise ValueError("write it as postgresql://USER:PASSWORD@HOST:PORT/NAME, with any @ : / ? percent-encoded")
        return url

    @field_validator("artefacts")
    @classmethod
    def _with_the_database(cls, artefacts: str | None, others: ValidationInfo) -> str | None:
        if "database_url" in others.data and bool(artefacts) != bool(others.data["database_url"]):
            raise ValueError("set it to an s3:// location together with RECSERVE_DATABASE_URL, or set neither")
        return artefacts

    @field_validator("max_running_jobs")
    @classmethod
    def _someone_fits(cls, slots: int | None, others: ValidationInfo) -> int | None:
        if slots == 0 and not others.data.get("database_url"):
            raise ValueError("0 leaves the fits to other servers, which takes RECSERVE_DATABASE_URL")
        return slots

    @property
    def has_keys(self) -> bool:
        return bool(self.api_keys or self.read_keys or self.event_keys)
