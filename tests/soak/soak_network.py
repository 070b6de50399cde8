"""Impaired links and other browsers. The relay is in one network namespace, and a remote browser in another."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter
from itertools import pairwise
from subprocess import DEVNULL, PIPE

import cv2
import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

from tests.analysis.synthetic_media import create_camera_image
from tests.relay.conftest import Subprocess

expect.set_options(timeout=60_000)
pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to join two network namespaces")

RECORD_FRAME_TIMES = """(video) => {
  window.shown = [];
  const note = () => (shown.push(performance.now() / 1000), video.requestVideoFrameCallback(note));
  note();
}"""
# Sends the camera as a rotated phone does: rotated, larger, and with the orientation that corrects it.
ROTATE_CAMERA = """async () => {
  const sender = peers.flatMap((peer) => peer.getSenders()).find((each) => each.track?.kind === "video");
  const output = new MediaStreamTrackGenerator({ kind: "video" });
  const canvas = new OffscreenCanvas(450, 800), pen = canvas.getContext("2d");
  pen.setTransform(0, -1, 1, 0, 0, 800);
  const transform = (frame, next) => {
    pen.drawImage(frame, 0, 0, 800, 450);
    next.enqueue(new VideoFrame(canvas, { timestamp: frame.timestamp, rotation: 90 }));
    frame.close();
  };
  const { readable } = new MediaStreamTrackProcessor(sender.track);
  readable.pipeThrough(new TransformStream({ transform })).pipeTo(output.writable);
  await sender.replaceTrack(output);
}"""


def run_shell(command_prefix, script):
    subprocess.run([*command_prefix, "sh", "-ec", script], check=True)


@pytest.fixture
def connect_remote_namespace(namespace):
    """Creates a second namespace. Calling the result moves interface `b0` there, and returns its command prefix."""
    with subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec cat"], stdin=PIPE, stdout=PIPE) as holder:
        holder.stdout.readline()
        command_prefix = ["nsenter", f"--target={holder.pid}", "--net"]

        def connect():
            run_shell(
                namespace, f"ip link set b0 netns {holder.pid}; ip address add 10.78.0.1/24 dev r0; ip link set r0 up"
            )
            run_shell(command_prefix, "ip link set lo up; ip address add 10.78.0.2/24 dev b0; ip link set b0 up")
            run_shell(command_prefix, "ip route add default via 10.78.0.1")
            return command_prefix

        yield connect
        run_shell(namespace, "ip link delete r0")


@pytest.fixture
def remote_namespace(namespace, connect_remote_namespace):
    run_shell(namespace, "ip link add r0 type veth peer name b0")
    return connect_remote_namespace()


@pytest.fixture
def delayed_namespace(namespace, connect_remote_namespace, tmp_path):
    """A remote namespace with a delay of 150 ± 10 ms each way, and reordering."""
    if not shutil.which("wirefilter"):
        pytest.skip("needs vde-switch and vde-wirefilter")
    run_shell(namespace, "ip tuntap add r0 mode tap; ip tuntap add b0 mode tap")
    hub = shlex.quote(str(tmp_path / "hub"))
    with contextlib.ExitStack() as stack:
        for command in (f"vde_switch --hub --tap r0 --sock {hub}", f"wirefilter -v {hub}:tap://b0 -d 150+10 --nofifo"):
            process = stack.enter_context(
                subprocess.Popen([*namespace, *shlex.split(command)], stdin=PIPE, stdout=DEVNULL)
            )
            stack.callback(process.send_signal, signal.SIGTERM)
            time.sleep(1)
        yield connect_remote_namespace()


@pytest.fixture
def create_noisy_camera(tmp_path):
    """Creates a moving face, 640 x 360 at 15 fps. A `noise_level` of 5 saturates the encoder's bitrate."""

    def create_camera(noise_level):
        path, rng = tmp_path / "noisy.y4m", np.random.default_rng(0)
        with path.open("wb") as file:
            file.write(b"YUV4MPEG2 W640 H360 F15:1 Ip A1:1 C420jpeg\n")
            for count in range(30):
                image = np.roll(create_camera_image(), abs(count - 15), axis=1) + rng.normal(
                    0, noise_level, (360, 640, 1)
                )
                frame = cv2.cvtColor(image.clip(0, 255).astype(np.uint8), cv2.COLOR_RGB2YUV_I420)
                file.write(b"FRAME\n" + frame.tobytes())
        return path

    return create_camera


@pytest.fixture
def start_lan_relay(callguard, green_model):
    def start_lan_relay(*options):
        relay = callguard(
            "relay", "--lan", "--port", 0, "--admit-all", "--model", green_model, "--workers", 1, *options
        )
        return relay, relay.link(), relay.link()

    return start_lan_relay


def record_frame_times(client):
    client.page.get_by_role("region", name="Gil").locator("video").evaluate(RECORD_FRAME_TIMES)


def get_frame_gaps(client):
    """Return the end time and the duration of each interval between frames, in seconds."""
    shown_s = client.page.evaluate("[...shown, performance.now() / 1000]")
    return [(later - shown_s[0], later - earlier) for earlier, later in pairwise(shown_s)]


def count_states(host, since):
    return Counter(face["state"] for text in host.messages[since:] for face in json.loads(text).get("faces", []))


def test_loss_reordering_and_delay(start_lan_relay, open_page, namespace, delayed_namespace, create_noisy_camera):
    relay, host_link, guest_link = start_lan_relay()
    host = open_page(camera=False, command_prefix=delayed_namespace).join(host_link, "Hana")
    guest = open_page(create_noisy_camera(2), command_prefix=delayed_namespace).join(guest_link, "Gil")
    host.wait_until(
        lambda: all("estimatedPlayoutTimestamp" in host.get_inbound_stats(kind) for kind in ("audio", "video"))
    )
    rule = 'type filter hook input priority 0; iifname != "lo" meta l4proto udp numgen random mod 100 < 5 drop;'
    for command_prefix in (namespace, delayed_namespace):
        run_shell(command_prefix, f"nft 'table inet loss {{ chain input {{ {rule} }}; }}'")
    try:
        record_frame_times(host)
        since, before, skews_ms = len(host.messages), host.get_inbound_stats("video"), []
        for _ in range(40):
            host.page.wait_for_timeout(1000)
            audio, video = host.page.evaluate(
                "Promise.all(['audio', 'video'].map((kind) => getStats('inbound-rtp', kind)))"
            )
            clocks = [each["estimatedPlayoutTimestamp"] - each["timestamp"] for each in (audio, video)]
            skews_ms.append(abs(clocks[0] - clocks[1]))
        frame_gaps = get_frame_gaps(host)
    finally:
        run_shell(namespace, "nft delete table inet loss")
    longest_s, median_skew_ms = max(gap_s for _, gap_s in frame_gaps), statistics.median(skews_ms[20:])
    kbps = (video["bytesReceived"] - before["bytesReceived"]) / 125 / frame_gaps[-1][0]
    print(f"\n{len(frame_gaps) / frame_gaps[-1][0]:.1f} frames a second at {kbps:.0f} kbit/s")
    sent = guest.get_stats("outbound-rtp", "video")
    print("the sender:", {key: sent[key] for key in ("packetsSent", "retransmittedPacketsSent", "keyFramesEncoded")})
    print(f"longest freeze {longest_s:.2f} s; guard {dict(count_states(host, since))}")
    print(f"audio/video skew: {median_skew_ms:.0f} ms (median of the last 20 s), at worst {max(skews_ms):.0f} ms")
    assert (
        longest_s < 1
        and median_skew_ms < 150
        and count_states(host, since).total() > 100
        and "WARNING" not in relay.output
    )


@pytest.mark.parametrize("kbps", [1000, 300])
def test_one_viewer_is_congested(start_lan_relay, open_page, namespace, remote_namespace, create_noisy_camera, kbps):
    """300 kbit/s cannot carry any video layer, so only the other participants are checked at that rate."""
    _, host_link, guest_link = start_lan_relay()
    host, limited_viewer = (
        open_page(camera=False).join(host_link, "Hana"),
        open_page(camera=False, command_prefix=remote_namespace).join(guest_link, "Slow"),
    )
    open_page(create_noisy_camera(5)).join(guest_link, "Gil")

    def measure_bitrate_kbps(seconds):
        before = host.get_inbound_stats("video").get("bytesReceived", 0)
        host.page.wait_for_timeout(1000 * seconds)
        return round((host.get_inbound_stats("video").get("bytesReceived", 0) - before) / 125 / seconds)

    limited_viewer.wait_for_frames(100)
    host.wait_until(lambda: measure_bitrate_kbps(2) > 1300)  # In a room of three, the page sends 1.5 Mbit/s.
    initial_kbps, since, initial_audio = (
        measure_bitrate_kbps(2),
        len(host.messages),
        limited_viewer.get_inbound_stats("audio"),
    )
    run_shell(namespace, f"tc qdisc add dev r0 root tbf rate {kbps}kbit burst 6k latency 200ms")
    for client in (limited_viewer, host):
        record_frame_times(client)
    later_kbps = [measure_bitrate_kbps(5) for _ in range(6)]
    freezes = [(round(end_s, 1), round(gap_s, 1)) for end_s, gap_s in get_frame_gaps(limited_viewer) if gap_s > 0.5]
    host_gap_s = max(gap_s for _, gap_s in get_frame_gaps(host))
    span_s = get_frame_gaps(limited_viewer)[-1][0]
    audio = (
        (limited_viewer.get_inbound_stats("audio")["packetsReceived"] - initial_audio["packetsReceived"]) / 50 / span_s
    )
    viewer_fps, host_fps = (
        sum(end_s > 5 for end_s, _ in get_frame_gaps(client)[:-1]) / (span_s - 5) for client in (limited_viewer, host)
    )
    print(f"\nthe limited viewer's freezes (end, length): {freezes}; it got {audio:.0%} of the audio")
    print(f"frames a second after the first 5 s: {viewer_fps:.1f}, and the host {host_fps:.1f}")
    print(f"host: {initial_kbps} kbit/s, then {later_kbps}; gap {host_gap_s:.2f} s")
    print(f"guard {dict(count_states(host, since))}")
    assert host_gap_s < 1 and min(later_kbps) > 0.8 * 1500 and count_states(host, since).total() > 100
    assert kbps < 1000 or all(end_s < 5 for end_s, _ in freezes)


def test_the_only_viewer_is_congested(start_lan_relay, open_page, namespace, remote_namespace, create_noisy_camera):
    _, host_link, guest_link = start_lan_relay()
    host = open_page(camera=False, command_prefix=remote_namespace).join(host_link, "Hana")
    guest = open_page(create_noisy_camera(5)).join(guest_link, "Gil")

    def sent(name):
        return guest.get_stats("outbound-rtp", "video").get(name, 0)

    host.wait_for_frames(100)
    host.wait_until(lambda: sent("targetBitrate") > 2e6)
    run_shell(namespace, "tc qdisc add dev r0 root tbf rate 1000kbit burst 6k latency 200ms")
    record_frame_times(host)
    since, before = len(host.messages), sent("bytesSent")
    host.page.wait_for_timeout(30_000)
    freezes = [(round(end_s, 1), round(gap_s, 1)) for end_s, gap_s in get_frame_gaps(host) if gap_s > 0.5]
    kbps, checks = (sent("bytesSent") - before) / 125 / 30, count_states(host, since)
    print(f"\nfreezes (end, length): {freezes}; {len(get_frame_gaps(host)) / 30:.1f} frames a second")
    print(f"{kbps:.0f} kbit/s sent; guard {dict(checks)}")
    assert all(end_s < 5 for end_s, _ in freezes) and kbps > 800 and checks.total() > 100


def test_the_network_changes_and_then_the_tab_is_closed(start_lan_relay, open_page, remote_namespace, get_face_camera):
    relay, host_link, guest_link = start_lan_relay()
    host = open_page(camera=False).join(host_link, "Hana")
    expect(host.page.get_by_text("Nobody else is here yet")).to_be_visible()
    process = psutil.Process(relay.process.pid)
    guest = open_page(get_face_camera(), command_prefix=remote_namespace).join(guest_link, "Gil")
    host.wait_for_frames(10)
    connections, changed_s = host.page.evaluate("peers.length"), time.monotonic()
    run_shell(
        remote_namespace,
        "ip address flush dev b0; ip address add 10.78.0.3/24 dev b0; ip route add default via 10.78.0.1",
    )
    host.wait_until(lambda: host.page.evaluate("peers.length") > connections)
    host.wait_for_frames(1)
    print(f"\nvideo resumed after {time.monotonic() - changed_s:.1f} s")
    since = len(host.messages)
    host.wait_until(lambda: count_states(host, since)["no_signs"])
    guest.page.close()
    host.wait_until(lambda: not process.net_connections("udp"))
    expect(host.page.get_by_text("Nobody else is here yet")).to_be_visible()


@pytest.mark.parametrize("codec", ["vp8", "h264"])
def test_a_camera_rotates_and_changes_its_size(start_lan_relay, open_page, get_face_camera, codec):
    _, host_link, guest_link = start_lan_relay("--codec", codec)
    host, guest = open_page(camera=False).join(host_link, "Hana"), open_page(get_face_camera()).join(guest_link, "Gil")

    def get_face_box():
        since = len(host.messages)
        host.wait_until(lambda: count_states(host, since)["no_signs"] >= 10)
        return [face for text in host.messages[since:] for face in json.loads(text).get("faces", [])][-1]["box"]

    upright = get_face_box()
    guest.page.evaluate(ROTATE_CAMERA)
    host.wait_until(lambda: host.get_inbound_stats("video")["frameHeight"] == 800)
    assert get_face_box() == pytest.approx(upright, abs=0.03)
    assert host.page.locator(".tile video").evaluate("(video) => [video.videoWidth, video.videoHeight]") == [800, 450]


@pytest.mark.skipif(not shutil.which("firefox-esr"), reason="needs firefox-esr")
def test_firefox_sends_and_receives(start_lan_relay, open_page, namespace, get_face_camera, tmp_path, request):
    _, host_link, guest_link = start_lan_relay()
    host = open_page(get_face_camera()).join(host_link, "Hana")
    arguments = ["--profile", tmp_path, "--fake-devices", f"talk={guest_link}"]
    firefox = Subprocess([*namespace, sys.executable, "-m", "tests.rtc.firefox_client", *arguments])
    request.addfinalizer(firefox.stop)
    firefox.expect("talk succeeded", timeout_s=90)
    host.wait_for_frames(30)
    host.wait_until(lambda: host.get_inbound_stats("audio")["packetsReceived"] > 50)
    # Firefox's test pattern has no face, and this status shows that it was decoded.
    expect(host.page.locator(".tile")).to_contain_text("No face is in view")
