"""Controls Verify now from the terminal. The user reads the prompts aloud."""

import asyncio
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from callguard.challenge.challenge_session import ChallengeCommand, ChallengeSession, ChallengeStatus

COMMAND_KEYS: dict[bytes, ChallengeCommand] = {b"v": "start", b"s": "skip", b"d": "decline", b"x": "stop"}


def start_stdin_reader(on_line: Callable[[bytes], None]) -> None:
    """Call `on_line` on the running event loop for each line of standard input."""
    if sys.stdin is None:
        return
    # On Windows, loading a DLL or starting a process blocks while another thread reads a pipe on descriptor 0.
    loop, descriptor = asyncio.get_running_loop(), os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if sys.platform != "win32":  # A background job that reads the terminal would otherwise be suspended.
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)

    def read_lines() -> None:
        with suppress(OSError, RuntimeError), os.fdopen(descriptor, "rb", buffering=0) as stdin:
            while line := stdin.readline(80):
                loop.call_soon_threadsafe(on_line, line)

    threading.Thread(target=read_lines, daemon=True).start()


def dispatch_command(sessions: Sequence[ChallengeSession], line: bytes) -> None:
    """Apply `line`, a key and an optional source number. The default is the first active session, or else the first."""
    if not (match := re.fullmatch(rb"([vsdx]) ?([1-9]\d*)?", line.strip().lower())):
        return
    if match[2]:
        targets = sessions[int(match[2]) - 1 :]
    else:
        targets = [session for session in sessions if session.is_active] or sessions
    if targets:
        targets[0].handle_command(COMMAND_KEYS[match[1]])


def format_verification(status: ChallengeStatus, *, has_browser: bool) -> str:
    """Return the terminal's text for the prompt or the result in `status`."""
    if prompt := status.prompt:
        keys = "  (then Enter: s skips an action, d if they decline, x stops)" if prompt.step == 0 else ""
        return f"Say: “{prompt.words}”{keys}"
    result = status.as_json()["result"]
    lines = [f"{step['label']}: {step['status'].replace('_', ' ')}" for step in result["steps"]]
    lines += [*(f"Sign: {sign}" for sign in result["signs"]), *result["reasons"], result["advice"]]
    if result["steps"]:
        lines.append("The snapshots are on the browser's page." if has_browser else "Add --browser to see snapshots.")
    return "\n  ".join([f"Verification: {result['words']}", *lines])
