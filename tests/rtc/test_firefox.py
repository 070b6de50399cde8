"""Firefox, with default preferences, against a relay on loopback. Both run in a network namespace."""

import shutil
import sys

import pytest

from tests.analysis.conftest import green_model
from tests.relay.conftest import Subprocess, callguard, namespace

__all__ = ["callguard", "green_model", "namespace"]
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("firefox-esr"), reason="needs firefox-esr")]


def test_the_demo_a_call_and_the_window_page_connect(callguard, green_model, namespace, tmp_path, request):
    demo = callguard("demo", "--port", 0, "--model", green_model)
    relay = callguard("relay", "--port", 0, "--admit-all", "--workers", 1, "--model", green_model)
    _, guest_link = relay.link(), relay.link()
    links = {"view": demo.link(), "send": guest_link, "share": relay.expect(r"http://\S+/window#\S+")}
    assert all(link.startswith("http://127.0.0.1:") for link in links.values())

    steps = [f"{action}={link}" for action, link in links.items()]
    firefox = Subprocess([*namespace, sys.executable, "-m", "tests.rtc.firefox_client", "--profile", tmp_path, *steps])
    request.addfinalizer(firefox.stop)
    for action in links:
        firefox.expect(f"{action} succeeded", timeout_s=150)
