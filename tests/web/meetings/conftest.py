"""A local meeting site, and a Chromium with a profile, both in the relay tests' network namespace."""

import shutil
import sys
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from yarl import URL

from tests.analysis.synthetic_media import create_portrait, create_scene
from tests.relay.conftest import Subprocess
from tests.web.browser_client import write_launcher
from tests.web.conftest import TIMEOUT_MS


@pytest.fixture(scope="session")
def site(namespace, tmp_path_factory):
    directory = shutil.copytree(Path(__file__).parent / "site", tmp_path_factory.mktemp("meeting") / "site")
    for name in ("real", "fake"):
        image = create_scene((create_portrait(fake=name == "fake"), 200, 150, 140), size=(402, 300))
        Image.fromarray(image).save(directory / f"{name}.png")
    server = Subprocess([*namespace, "env", f"--chdir={directory}", sys.executable, "serve.py"])
    yield server.link()
    server.stop()


@pytest.fixture
def start_browser(namespace, site, tmp_path):
    """Starts Chromium with more flags. It treats the meeting site's address as public, like a real service's."""
    launcher = write_launcher(tmp_path / "chromium", namespace)
    contexts, errors = [], []

    def start(*flags, **options):
        public = f"--ip-address-space-overrides=127.0.0.1:{URL(site).port}=public"
        context = playwright.chromium.launch_persistent_context(
            tmp_path / "profile",
            executable_path=launcher,
            args=["--disable-gpu", "--window-size=900,680", public, *flags],
            ignore_default_args=["--disable-extensions"],
            no_viewport=True,
            **options,
        )
        context.on("weberror", lambda error: errors.append(str(error.error)))
        context.set_default_timeout(TIMEOUT_MS)
        contexts.append(context)
        return context

    with sync_playwright() as playwright:
        yield start
        for context in contexts:
            context.close()
    assert errors == []


@pytest.fixture
def open_meeting(site):
    """Opens the meeting in a browser. Each guest shows the `real` image or the `fake` one."""

    def open_in_context(context, **guests):
        page = context.new_page()
        page.goto(site)
        page.evaluate("import('./meeting.js').then(() => {})")
        for name, image in guests.items():
            page.evaluate("(guest) => addGuest(...guest)", [name, image])
        return page

    return open_in_context
