"""`callguard operators`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from callguard.errors import CallguardError

if TYPE_CHECKING:
    from callguard.relay.auth.operator_keys import OperatorKeyStore

_config_option = click.option(
    "--config", type=click.Path(path_type=Path), metavar="FILE", help="The relay's TOML file of settings."
)


@click.group()
def command() -> None:
    """Create, list and revoke named operator keys.

    Run it as the relay's user, with the relay's settings. A change applies to a running relay at once.
    """


@command.command("create")
@click.argument("name")
@_config_option
def create_key(name: str, config: Path | None) -> None:
    """Print a new key for the operator NAME. It is shown only once."""
    from pydantic import TypeAdapter, ValidationError

    from callguard.relay.messages import INVALID_NAME, Name

    try:
        name = TypeAdapter(Name).validate_python(name)
    except ValidationError:
        raise CallguardError(INVALID_NAME) from None
    with _audit_change(config, "key_created", name) as keys:
        key = keys.create_key(name)
    click.echo(key)


@command.command("list")
@_config_option
def list_operators(config: Path | None) -> None:
    """Print when each operator's key was created, and their name."""
    from callguard.incidents.incident import format_utc_timestamp
    from callguard.relay.auth.operator_keys import OperatorKeyStore
    from callguard.relay.settings import load_settings

    directory = load_settings(config, {}).operators_directory
    assert directory
    operators = OperatorKeyStore(directory).list_operators()
    for operator in operators:
        click.echo(f"{format_utc_timestamp(operator.created_at_s)}  {operator.name}")
    if not operators:
        click.echo(f"No operators in {directory}.", err=True)


@command.command("revoke")
@click.argument("name")
@_config_option
def revoke_key(name: str, config: Path | None) -> None:
    """Void the key of NAME, their pairing token, and the hosts' links that they created."""
    with _audit_change(config, "key_revoked", name) as keys:
        keys.revoke_key(name)
    click.echo(f"Revoked the key of {name}.")


@contextmanager
def _audit_change(config: Path | None, action: str, name: str) -> Iterator["OperatorKeyStore"]:
    """Yield the key store, then audit `action`. A log that cannot be written must not prevent a revocation."""
    from callguard.incidents.audit import get_local_actor
    from callguard.incidents.store import open_store
    from callguard.relay.auth.operator_keys import OperatorKeyStore
    from callguard.relay.settings import load_settings

    settings = load_settings(config, {})
    assert settings.operators_directory and settings.incident_log
    yield OperatorKeyStore(settings.operators_directory)
    try:
        with open_store(settings.incident_log, create=True) as store, store.connection:
            store.audit.add_entry(action, get_local_actor(), target=name, retention_days=settings.incident_days)
    except CallguardError as error:
        click.echo(f"callguard: The change is not in the audit record. {error}", err=True)
