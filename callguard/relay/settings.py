"""The relay's settings. Precedence: flags, then the environment, then the TOML file."""

import ipaddress
import os
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    IPvAnyAddress,
    SecretStr,
    StringConstraints,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, InitSettingsSource, PydanticBaseSettingsSource, SettingsConfigDict

from callguard.cluster.address import parse_address
from callguard.errors import CallguardError
from callguard.incidents.database import get_default_log_path
from callguard.incidents.signing import parse_webhook_secret
from callguard.relay.auth.operator_keys import get_default_operators_directory
from callguard.rtc.ports import PortAllocator

ENVIRONMENT_PREFIX = "CALLGUARD_RELAY_"
DEFAULT_PORT = 8470
_PATH_KEYS = ("certificate", "private_key", "model", "incident_log", "operators_directory")

TurnUrl = Annotated[str, StringConstraints(pattern=r"^turns?:[\w.\[\]:-]+(\?transport=(udp|tcp))?$")]


class Settings(BaseModel):
    """docs/deployment.md describes each field. The constructor reads no environment variable; `load_settings` does."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    host: str = "127.0.0.1"
    port: int = Field(default=0, ge=0, le=65535)
    url: HttpUrl | None = None
    certificate: Path | None = None
    private_key: Path | None = None
    behind_proxy: bool = False
    lan: bool = False
    announce: IPvAnyAddress | None = None
    udp_ports: tuple[int, int] | None = None
    turn_urls: tuple[TurnUrl, ...] = ()
    turn_secret: SecretStr | None = Field(default=None, min_length=16)
    operator_key: SecretStr | None = Field(default=None, min_length=32)
    operators_directory: Path | None = None
    admit_all: bool = False
    link_hours: float = Field(default=7 * 24, gt=0, le=366 * 24)
    max_calls: int = Field(default=50, ge=1)
    workers: int | None = Field(default=None, ge=1)
    ray: str | None = None
    codec: Literal["vp8", "h264"] = "vp8"
    model: Path | None = None
    backend: Literal["auto", "openvino", "tensorrt"] = "auto"
    incident_log: Path | None = None
    """None keeps the log in memory, as the demo does. `load_settings` defaults to a file."""
    incident_days: float = Field(default=30, ge=0, le=3660)
    incident_pictures: bool = False
    webhook_urls: tuple[HttpUrl, ...] = ()
    webhook_secret: SecretStr | None = None
    metrics_key: SecretStr | None = Field(default=None, min_length=32)
    log_format: Literal["text", "json"] = "text"

    @property
    def media_ports(self) -> PortAllocator:
        return PortAllocator(str(self.announce) if self.announce else None, self.udp_ports)

    @field_validator("udp_ports", mode="before")
    @classmethod
    def _parse_port_range(cls, value: object) -> object:
        if value is None:
            return None
        match = re.fullmatch(r"(\d{1,5})-(\d{1,5})", str(value))
        if not (match and 1024 <= int(match[1]) <= int(match[2]) <= 65535):
            raise ValueError("write a range between 1024 and 65535, such as 50000-50999")
        return match.groups()

    @field_validator("codec", "backend", "log_format", mode="before")
    @classmethod
    def _ignore_case(cls, value: object) -> object:
        return value.lower() if isinstance(value, str) else value

    @field_validator("turn_urls", mode="before")
    @classmethod
    def _split_turn_urls(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("webhook_urls", mode="before")
    @classmethod
    def _split_webhook_urls(cls, value: object) -> object:
        return re.split(r"[\s,]+(?=https?://)", value.strip()) if isinstance(value, str) and value else value or ()

    @field_validator("webhook_urls")
    @classmethod
    def _check_webhook_urls(cls, urls: tuple[HttpUrl, ...]) -> tuple[HttpUrl, ...]:
        if any(url.scheme != "https" and not _is_loopback(url.host or "") for url in urls):
            raise ValueError("webhooks name people, so write https://, or else localhost")
        return urls

    @field_validator("webhook_secret")
    @classmethod
    def _check_secret(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret:
            parse_webhook_secret(secret.get_secret_value())
        return secret

    @field_validator("ray")
    @classmethod
    def _check_ray(cls, address: str | None) -> str | None:
        try:
            if address is not None:
                parse_address(address)
        except CallguardError as error:
            raise ValueError(str(error).removesuffix(".")) from error
        return address

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: HttpUrl | None) -> HttpUrl | None:
        if url and (url.scheme != "https" or url.path != "/" or url.query or url.fragment or url.username):
            raise ValueError("write https:// and a name, with no path, such as https://calls.example.com")
        return url

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.private_key and not self.certificate:
            raise ValueError("private_key needs a certificate")
        if self.lan and (self.certificate or self.behind_proxy or self.url):
            raise ValueError("lan makes its own certificate and links, so leave out certificate, behind_proxy and url")
        if self.behind_proxy and not (self.url and self.announce):
            raise ValueError("behind_proxy needs url, the proxy's address, and announce, where media reaches the relay")
        if self.url and not (self.certificate or self.behind_proxy):
            raise ValueError("url needs a certificate, or behind_proxy")
        if bool(self.turn_urls) != bool(self.turn_secret):
            raise ValueError("turn_urls and turn_secret need each other")
        if bool(self.webhook_urls) != bool(self.webhook_secret):
            raise ValueError("webhook_urls and webhook_secret need each other")
        if self.incident_pictures and not self.incident_days:
            raise ValueError("incident_pictures needs incident_days above 0")
        return self


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host == "localhost"


def load_settings(file: Path | None, flags: dict[str, Any]) -> Settings:
    """Return the settings of the `relay` command, from `flags`, the environment and the TOML `file`."""

    class CommandSettings(BaseSettings, Settings):
        model_config = SettingsConfigDict(env_prefix=ENVIRONMENT_PREFIX, enable_decoding=False)

        @classmethod
        def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[PydanticBaseSettingsSource, ...]:
            defaults = {"port": DEFAULT_PORT, "incident_log": get_default_log_path()}
            defaults["operators_directory"] = get_default_operators_directory()
            file_source = InitSettingsSource(cls, defaults | (_read_file(file) if file else {}))
            return sources["init_settings"], sources["env_settings"], file_source

    for name in os.environ:  # pydantic-settings ignores a misspelt variable.
        key = name.removeprefix(ENVIRONMENT_PREFIX).lower()
        if name.startswith(ENVIRONMENT_PREFIX) and key not in Settings.model_fields:
            raise CallguardError(f"There is no setting called {key} (in {name}).")
    try:
        return CommandSettings(**flags)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        if not first["loc"]:
            raise CallguardError(f"The settings conflict: {cause}.") from None
        variable = ENVIRONMENT_PREFIX + (key := str(first["loc"][0])).upper()
        source = "the flags" if key in flags else variable if variable in os.environ else file
        if first["type"] == "extra_forbidden":
            raise CallguardError(f"There is no setting called {key} (in {source}).") from None
        raise CallguardError(f"The setting {key} (in {source}) is invalid: {cause[0].lower()}{cause[1:]}.") from None


def _read_file(file: Path) -> dict[str, Any]:
    """Return the values in `file`, with paths resolved against its directory."""
    try:
        values = tomllib.loads(file.read_text("utf-8-sig"))
    except OSError as error:
        raise CallguardError(f"{file} cannot be read: {error.strerror}.") from error
    except ValueError as error:
        raise CallguardError(f"{file} is not valid TOML: {error}.") from error
    for key in _PATH_KEYS:
        if isinstance(values.get(key), str):
            path = file.parent / Path(values[key]).expanduser()
            is_model_name = key == "model" and Path(values[key]).name == values[key] and not path.exists()
            values[key] = values[key] if is_model_name else path
    return values
