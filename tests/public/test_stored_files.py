"""Files that the released version stored still open, with nothing lost."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

import callguard
from callguard.training.recipe import read_recipe
from tests.public.surface import MODEL_DIRECTORY, PORTRAIT_PATH, RELEASED_DIRECTORY, run_command

pytestmark = pytest.mark.slow


@pytest.fixture
def log_path(tmp_path):
    return shutil.copy(RELEASED_DIRECTORY / "incidents.sqlite3", tmp_path)


def assert_contains(actual, expected):
    """Assert that the JSON value `actual` equals `expected`, except for additional keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_contains(*pair)
    else:
        assert actual == expected


def test_the_released_log_exports_the_same_json(log_path):
    expected = json.loads((RELEASED_DIRECTORY / "export.json").read_text())
    assert_contains(json.loads(run_command("incidents", "export", "--pictures", "--log", log_path)), expected)


def test_the_released_log_exports_the_same_leading_csv_columns(log_path):
    actual = run_command("incidents", "export", "--format", "csv", "--log", log_path).splitlines()
    expected = (RELEASED_DIRECTORY / "export.csv").read_text("utf-8").splitlines()
    assert [line[: len(prefix)] for line, prefix in zip(actual, expected, strict=True)] == expected


@pytest.mark.parametrize("table", ["incidents", "pictures", "outbox", "closed_rooms"])
def test_opening_the_released_log_keeps_every_row(log_path, table):
    def read_rows(columns="*"):
        with closing(sqlite3.connect(log_path)) as connection:
            cursor = connection.execute(f"SELECT {columns} FROM {table}")
            return ", ".join(column[0] for column in cursor.description), sorted(cursor)

    columns, expected = read_rows()
    run_command("incidents", "list", "--log", log_path)
    assert expected and read_rows(columns)[1] == expected


def test_the_released_model_directory_gives_the_same_score():
    expected = json.loads((RELEASED_DIRECTORY / "scan.json").read_text())
    [result] = callguard.scan([PORTRAIT_PATH], model=MODEL_DIRECTORY)
    assert result.score == pytest.approx(expected["score"], abs=0.02)


def test_the_released_recipe_is_read_unchanged():
    expected = json.loads((RELEASED_DIRECTORY / "recipe.json").read_text())
    assert_contains(read_recipe(RELEASED_DIRECTORY / "recipe.toml").model_dump(mode="json"), expected)
