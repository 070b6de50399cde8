# ruff: noqa: F722, F821  # D-Bus signatures are written as annotations.
"""Notifications over a private D-Bus session bus with a stub notification service."""

import asyncio
import subprocess

import pytest
from click.testing import CliRunner
from dbus_fast.aio import MessageBus
from dbus_fast.service import ServiceInterface, method

from callguard.cli import main

pytestmark = pytest.mark.slow


async def test_a_file_is_recorded_and_its_warning_reaches_the_desktop(
    start_watch, spawn, partly_forged_video, tmp_path
):
    notifications = []

    class NotificationService(ServiceInterface):
        @method()
        def Notify(
            self, app: "s", old: "u", icon: "s", title: "s", text: "s", actions: "as", hints: "a{sv}", ms: "i"
        ) -> "u":
            notifications.append((title, text))
            return len(notifications)

        @method()
        def GetCapabilities(self) -> "as":
            return []

        @method()
        def GetServerInformation(self) -> "ssss":
            return ["test", "test", "1", "1.2"]

    address = f"unix:path={tmp_path}/bus"
    spawn(
        "dbus-daemon", "--session", f"--address={address}", "--print-address", stdout=subprocess.PIPE
    ).stdout.readline()
    bus = await MessageBus(address).connect()
    bus.export("/org/freedesktop/Notifications", NotificationService("org.freedesktop.Notifications"))
    await bus.request_name("org.freedesktop.Notifications")
    process = start_watch(partly_forged_video, "--record")
    assert await asyncio.to_thread(process.process.wait, 90) == 1
    bus.disconnect()
    process.expect(r"face 1: No signs \[green\]")
    process.expect(r"WARNING: face 1 \(centre\) may be a deepfake")
    [text] = [text for title, text in notifications if title == "Possible deepfake"]
    assert "not proof" in text
    assert (
        partly_forged_video.name in CliRunner().invoke(main, ["incidents", "export", "--type", "warning.raised"]).stdout
    )
