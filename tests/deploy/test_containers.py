"""Lints the Dockerfile and compose.yaml, and checks them against the relay. No image is built."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from callguard.relay.settings import load_settings

ROOT = Path(__file__).parents[2]
VARIABLES = {
    "DOMAIN": "calls.example.com",
    "PUBLIC_IP": "203.0.113.7",
    "OPERATOR_KEY": "k" * 32,
    "TURN_SECRET": "s" * 32,
}


def run_linter(program, *arguments, variables=None):
    if not (path := shutil.which(program)):
        pytest.skip(f"needs {program}")
    return subprocess.run([path, *arguments], cwd=ROOT, env=variables, capture_output=True, text=True)


def resolve_compose_file(variables):
    return run_linter("docker-compose", "--env-file", os.devnull, "config", "--format", "json", variables=variables)


@pytest.fixture(scope="module")
def project():
    result = resolve_compose_file(VARIABLES)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def test_the_dockerfile_passes_hadolint():
    result = run_linter("hadolint", "Dockerfile")
    assert result.returncode == 0, result.stdout


def test_the_image_installs_the_system_packages_that_the_makefile_does():
    expected = re.search(r"^RUN_PACKAGES := (.+)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1].split()
    assert set(expected) <= set((ROOT / "Dockerfile").read_text().split())


@pytest.mark.parametrize("missing", VARIABLES)
def test_compose_refuses_to_start_without_a_variable(missing):
    result = resolve_compose_file({name: value for name, value in VARIABLES.items() if name != missing})
    assert result.returncode and f"required variable {missing}" in result.stderr


def test_the_relay_accepts_its_environment_and_listens_where_the_proxy_connects(project, monkeypatch):
    for name, value in project["services"]["relay"]["environment"].items():
        monkeypatch.setenv(name, value)
    settings = load_settings(None, {})
    assert project["services"]["proxy"]["command"][-1] == f"{settings.host}:{settings.port}" == "127.0.0.1:8470"
    assert len(settings.turn_urls) == 2
    assert f"static-auth-secret={settings.turn_secret.get_secret_value()}\n" in project["configs"]["turn"]["content"]


def test_coturn_has_the_configuration_that_the_deployment_tests_run(project):
    content = project["configs"]["turn"]["content"].replace(VARIABLES["TURN_SECRET"], "TURN_SECRET")
    assert content in (ROOT / "docs" / "deployment.md").read_text()
