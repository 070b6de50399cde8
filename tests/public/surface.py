"""Lists callguard's public surface, one line for each name, option, key or column.

`write_fixtures.py` runs these collectors on the released version and `test_surface.py` runs them on this one, so they
may use only what both versions have.
"""

import dataclasses
import enum
import inspect
import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import closing, contextmanager
from importlib.metadata import distribution
from pathlib import Path

import av
import click
import numpy as np
import yaml
from PIL import Image

import callguard
import callguard.api
from callguard.cli import main

RELEASED_DIRECTORY = Path(__file__).parent / "released"
MODEL_DIRECTORY = RELEASED_DIRECTORY / "model"
OPERATOR_KEY = "an operator key for the public tests"
PORTRAIT_PATH = str(distribution("matplotlib").locate_file("matplotlib/mpl-data/sample_data/grace_hopper.jpg"))
DOCUMENTED_METHODS = {
    "Guard": "__init__ __aenter__ file frames feed track",
    "GuardPool": "__init__ __aenter__ encoded",
    "Feed": "__aiter__ put pause interrupt close verify",
    "EncodedFeed": "__aiter__ feed lost pause close verify",
    "GuardedTrack": "recv",
    "Verification": "skip decline stop",
}


def list_parameters(name, function):
    """Return a line for each parameter of `function`: its position unless keyword-only, and if it is optional."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for index, parameter in enumerate(parameters):
        yield f"{name}({parameter.name})"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{name}({parameter.name}) at {index}"
        if parameter.default is not parameter.empty:
            yield f"{name}({parameter.name}) is optional"


def list_python_api():
    from callguard.evaluation.corpus import read_items
    from callguard.evaluation.outcomes import scan_items

    for name in callguard.__all__:
        value = getattr(callguard, name)
        assert value is getattr(callguard.api, name)
        yield name
        if isinstance(value, enum.EnumMeta):
            yield from (f"{name}.{member.name} = {member.value}" for member in value)
        elif dataclasses.is_dataclass(value):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(value))
            if value.__dataclass_params__.frozen:
                yield f"{name} is frozen"
        for method in DOCUMENTED_METHODS.get(name, "").split():
            yield f"{name}.{method}"
            yield from list_parameters(f"{name}.{method}", getattr(value, method))
    for function in (callguard.as_json, callguard.scan, read_items, scan_items):
        yield from list_parameters(function.__name__, function)


def list_cli(command=main, path="callguard"):
    yield path
    for parameter in command.params:
        names = parameter.opts + parameter.secondary_opts if isinstance(parameter, click.Option) else ["ARGUMENT"]
        for name in names:
            yield f"{path} {name}" + (" (flag)" if getattr(parameter, "is_flag", False) else "")
            yield from (f"{path} {name} {choice}" for choice in getattr(parameter.type, "choices", ()))
            if parameter.envvar:
                yield f"{path} {name} from ${parameter.envvar}"
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from list_cli(command.get_command(context, name), f"{path} {name}")


def list_key_paths(value, path=""):
    """Return the dotted path of every key in the JSON `value`. All items of a list share its path."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield f"{path}.{key}"
            yield from list_key_paths(child, f"{path}.{key}")
    elif isinstance(value, list | tuple):
        for child in value:
            yield from list_key_paths(child, path)


def list_configuration_keys():
    from callguard.inference.card import Card
    from callguard.relay.settings import Settings
    from callguard.training.recipe import Recipe

    yield from (f"settings.{name}" for name in Settings.model_fields)
    yield from list_key_paths(Recipe().model_dump(), "recipe")
    yield from list_key_paths(
        Card.model_validate_json((MODEL_DIRECTORY / "card.json").read_text()).model_dump(), "card"
    )


def write_video(path):
    """Write 1.5 s of a public-domain portrait that moves sideways to `path`, and return `path`."""
    portrait = np.asarray(Image.open(PORTRAIT_PATH))
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 10, {"preset": "ultrafast"}, width=480, height=480)
        for index in range(15):
            image = np.ascontiguousarray(portrait[:480, index : index + 480])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode(None))
    return path


def run_command(*arguments):
    """Return the standard output of `callguard` with `arguments`. The exit status must be 0 or 1."""
    process = subprocess.run(
        [sys.executable, "-m", "callguard", *map(str, arguments)], capture_output=True, text=True, input=""
    )
    assert process.returncode in (0, 1), process.stderr
    return process.stdout


def list_output_keys():
    with tempfile.TemporaryDirectory() as name:
        directory, model = Path(name), ("--model", MODEL_DIRECTORY)
        video_path = write_video(directory / "data/real/a.mp4")
        write_video(directory / "data/fake/b.mp4")
        yield from list_key_paths(json.loads(run_command("scan", "--json", video_path, *model)), "scan")
        for line in run_command("watch", "--json", "--no-notify", video_path, *model).splitlines():
            if (event := json.loads(line))["type"] == "checked":
                yield from list_key_paths(event, "watch")
        options = ("--conditions", "clean", "--jobs", 1, "--output", directory / "result")
        run_command("evaluate", directory / "data", *options, *model)
        yield from list_key_paths(json.loads((directory / "result/result.json").read_text()), "evaluate")


@contextmanager
def start_relay(log_path):
    """Run `callguard relay` on `log_path`, and yield a function that returns the body of a GET request to it."""
    environment = {"CALLGUARD_RELAY_OPERATOR_KEY": OPERATOR_KEY, "CALLGUARD_RELAY_INCIDENT_LOG": str(log_path)}
    options = ["--port", "0", "--workers", "1", "--log-format", "json", "--model", str(MODEL_DIRECTORY)]
    command = [sys.executable, "-m", "callguard", "relay", *options]
    with subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            ready = next(entry for entry in map(json.loads, process.stdout) if entry.get("event") == "relay.ready")

            def get_text(path):
                url = ready["url"].rstrip("/") + path
                request = urllib.request.Request(url, headers={"Authorization": f"Bearer {OPERATOR_KEY}"})
                with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
                    return response.read().decode()

            yield get_text
        finally:
            process.terminate()


def list_schema_names(schema, path, schemas):
    """Return a line for each property and enum value in the OpenAPI `schema`, following references into `schemas`."""
    yield from (f"{path} = {value}" for value in schema.get("enum", ()))
    parts = [*schema.get("allOf", ()), *schema.get("oneOf", ()), schema.get("items")]
    for part in filter(None, [*parts, schemas.get(schema.get("$ref", "").rpartition("/")[2])]):
        yield from list_schema_names(part, path, schemas)
    for name, child in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from list_schema_names(child, f"{path}.{name}", schemas)


def list_relay_surface():
    """Return the metrics, the SQLite columns, and the HTTP and webhook schemas, which tests/relay holds replies to."""
    with tempfile.TemporaryDirectory() as name:
        with start_relay(log_path := Path(name) / "incidents.sqlite3") as get_text:
            metrics, document = get_text("/metrics"), yaml.safe_load(get_text("/openapi.yaml"))
        with closing(sqlite3.connect(log_path)) as connection:
            query = "SELECT t.name, c.name, c.type FROM sqlite_master t, pragma_table_info(t.name) c"
            yield from ("sqlite {}.{} {}".format(*row) for row in connection.execute(query))
    yield from (f"metric {match}" for match in re.findall(r"^# TYPE (callguard_.*)", metrics, re.MULTILINE))
    for metric, label in re.findall(r"^(callguard_\w+)\{(\w+)=", metrics, re.MULTILINE):
        yield f"metric {metric}{{{label}}}"
    for path, operations in (document["paths"] | document["webhooks"]).items():
        for method in operations.keys() - {"parameters"}:
            yield f"http {method} {path} is {operations[method]['operationId']}"
            yield from (f"http {method} {path} answers {status}" for status in operations[method]["responses"])
    for name, schema in (schemas := document["components"]["schemas"]).items():
        yield from list_schema_names(schema, f"schema {name}", schemas)


COLLECTORS = {
    "python_api": list_python_api,
    "cli": list_cli,
    "configuration": list_configuration_keys,
    "outputs": list_output_keys,
    "relay": list_relay_surface,
}
