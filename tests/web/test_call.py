"""Whole calls, between real browsers."""

import ipaddress
import json
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def get_reported_faces(host):
    return [face for text in host.messages for face in json.loads(text).get("faces", [])]


@pytest.mark.parametrize("codec", ["vp8", "h264"])
def test_audio_and_video_arrive_in_both_directions(start_relay, open_page, codec):
    relay = start_relay("--admit-all", "--codec", codec)
    host, guest = open_page().join(relay.host_link, "Hana"), open_page().join(relay.guest_link, "Gil")
    for client in (host, guest):
        client.wait_for_frames(20)
        client.wait_until(lambda client=client: client.get_inbound_stats("audio").get("totalAudioEnergy", 0) > 0)
        assert client.get_inbound_stats("video")["frameHeight"] == 720
        assert codec.upper() in client.page.evaluate("peers.at(-1).remoteDescription.sdp")
        expect(client.page.locator(".tile .placeholder")).to_be_hidden()
        layers = client.get_stats("outbound-rtp", "video")["scalabilityMode"]
        assert layers == {"vp8": "L1T3", "h264": "L1T1"}[codec]
        # Sender reports, which synchronise audio and video.
        client.wait_until(lambda client=client: client.get_stats("remote-outbound-rtp", "audio"))
    # The test pattern has no face, so this reason shows that the relay decoded it.
    expect(host.page.locator(".status")).to_contain_text("No face is in view")


def test_a_swap_warns_the_host_and_the_guest_receives_no_result(start_relay, open_page, corpus, convert_to_camera):
    relay = start_relay("--admit-all", model="recce-live")
    host = open_page(camera=False).join(relay.host_link, "Hana")
    guest = open_page(convert_to_camera(corpus / "calls" / "swap-720p.mp4")).join(relay.guest_link, "Gil")

    expect(host.page.locator("#warning")).to_contain_text("Gil may be using a deepfake")
    expect(host.page.locator("#alert")).to_contain_text("another channel")
    expect(host.page.locator(".state")).to_have_text("Possible deepfake")
    expect(host.page.locator(".boxes [data-state=suspect] rect")).to_be_visible()
    relay.process.expect("WARNING: Gil")

    # The socket preserves order, so anything sent to the guest with the warning arrives before this update.
    message_count = len(guest.messages)
    guest.get_button("Mute").click()
    guest.wait_until(lambda: any('"room"' in text for text in guest.messages[message_count:]))
    assert guest.get_message_types() == {"room", "reply"}
    assert not re.search("score|suspect|warning|faces", "".join(guest.messages))
    assert any(face["score"] for face in get_reported_faces(host))
    expect(guest.page.locator(".status")).to_have_count(0)

    guest.page.get_by_role("button", name="Leave").click()
    host.page.reload()
    host.page.get_by_role("button", name="Join the call").click()
    expect(host.page.locator("#warning")).to_contain_text("Gil")
    host.page.get_by_role("button", name="Understood").click()
    expect(host.page.locator("#warning")).to_be_hidden()
    expect(host.page.get_by_role("button", name="1 warning")).to_be_focused()
    host.page.get_by_role("button", name="Leave").click()
    expect(host.page.get_by_role("region", name="Summary")).to_contain_text("Gil: Warning")


def test_a_real_face_raises_no_warning_and_its_looping_file_a_notice(start_relay, open_page, corpus, convert_to_camera):
    relay = start_relay("--admit-all", model="recce-live")
    host = open_page(camera=False).join(relay.host_link, "Hana")
    open_page(convert_to_camera(corpus / "calls" / "real-720p.mp4")).join(relay.guest_link, "Gil")

    expect(host.page.locator(".state")).to_have_text("Looped video", timeout=90_000)  # Chromium loops the file.
    expect(host.page.locator(".reasons")).to_contain_text("recording played in a loop")
    assert "suspect" not in {face["state"] for face in get_reported_faces(host)}
    assert {cue for face in get_reported_faces(host) for cue in face["cues"]} == {"looped"}
    relay.process.expect("Notice: Gil")
    expect(host.page.locator("#warning")).to_be_hidden()
    assert "WARNING" not in relay.process.output


def test_a_call_attempts_no_outside_connection(start_relay, open_page, tmp_path):
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    log = tmp_path / "calls.txt"
    strace = ["strace", "-D", "-f", "--seccomp-bpf", "-s0", "-o", log, "-e", "trace=connect,sendto,sendmsg,sendmmsg"]
    relay = start_relay("--admit-all", under=strace)
    host, guest = open_page(camera=False).join(relay.host_link, "Hana"), open_page().join(relay.guest_link, "Gil")
    host.wait_for_frames(10)
    expect(host.page.locator(".status")).to_contain_text("No face is in view")
    assert relay.process.stop() == 0
    expect(guest.page.locator("#error")).to_contain_text("The relay was stopped.")

    destinations = re.findall(r'htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"', log.read_text())
    assert destinations, "the trace should at least show the media going to the browsers"
    for port, address in set(destinations):
        assert port != "53" and (ipaddress.ip_address(address).is_loopback or address == "10.77.0.1")
    origin = relay.host_link.split("#")[0]
    assert [url for url in host.urls + guest.urls if not url.startswith(origin)] == []


def test_a_guest_sees_the_notice_toggles_devices_and_leaves(start_relay, open_page):
    relay = start_relay("--admit-all")
    host, guest = open_page(camera=False), open_page(width=360, height=700)
    host.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    host.page.goto(relay.host_link)
    expect(host.page.locator("#lobby [role=alert]")).to_contain_text("Allow it in the site settings")
    host.submit_name("Hana").page.get_by_role("button", name="Invite").click()
    expect(host.page.locator("#toast")).to_contain_text("Invitation copied")
    invitation = host.page.evaluate("navigator.clipboard.readText()")
    assert host.page.url.partition("#")[2] == invitation.partition("#")[2] != relay.host_link.partition("#")[2]

    guest.page.goto(invitation)
    expect(guest.page.get_by_text("This call is checked for deepfakes.")).to_be_visible()
    expect(guest.page.locator("#consent")).to_contain_text("It stores no picture or sound. What it finds is kept")
    name = "<img src=x onerror=alert(1)>"
    guest.submit_name(name)
    tile = host.page.get_by_role("region", name=name)
    expect(tile.locator(".name")).to_have_text(name)
    host.wait_for_frames(5)
    assert guest.page.evaluate("document.documentElement.scrollWidth") <= 360

    guest.page.get_by_role("button", name="Mute").press("Enter")
    expect(tile.get_by_label("Muted")).to_be_visible()
    guest.page.get_by_role("button", name="Stop video").press("Enter")
    expect(tile.locator(".status")).to_contain_text("Not being checked")
    expect(tile.locator(".placeholder")).to_contain_text("Camera off")
    guest.page.get_by_role("button", name="Unmute").press("Enter")
    energy = host.get_inbound_stats("audio")["totalAudioEnergy"]
    host.wait_until(lambda: host.get_inbound_stats("audio")["totalAudioEnergy"] > energy + 0.001)
    assert tile.locator("video").evaluate("(video) => !video.paused && !video.muted && video.readyState > 2")
    before = host.get_inbound_stats("video")["framesDecoded"]
    guest.page.get_by_role("button", name="Start video").press("Enter")
    host.wait_for_frames(before + 10)
    expect(tile.locator(".placeholder")).to_be_hidden()
    expect(tile.locator(".status")).to_contain_text("No face is in view")

    guest.page.get_by_role("button", name="Leave").press("Enter")
    expect(host.page.get_by_text("Nobody else is here yet")).to_be_visible()
    guest.page.goto(invitation[:-4])
    expect(guest.page.locator("#ended")).to_contain_text("incomplete or no longer valid")


def test_lost_packets_are_repaired_both_ways(start_relay, open_page, namespace):
    if not shutil.which("nft"):
        pytest.skip("needs nft")
    relay = start_relay("--admit-all")
    host, guest = open_page(camera=False).join(relay.host_link, "Hana"), open_page().join(relay.guest_link, "Gil")
    host.wait_for_frames(10)
    rule = "type filter hook input priority 0; meta l4proto udp numgen inc mod 19 0 drop;"
    subprocess.run([*namespace, "nft", f"table inet loss {{ chain input {{ {rule} }}; }}"], check=True)
    try:
        before = host.get_inbound_stats("video")
        host.wait_for_frames(before["framesDecoded"] + 100)
    finally:
        subprocess.run([*namespace, "nft", "delete table inet loss"], check=True)
    after = host.get_inbound_stats("video")
    assert after["retransmittedPacketsReceived"] > 0
    assert guest.get_stats("outbound-rtp", "video")["retransmittedPacketsSent"] > 0
    assert after["keyFramesDecoded"] - before["keyFramesDecoded"] <= 2, "repair must not depend on keyframes"


def test_a_browser_whose_websockets_fail_holds_a_call(start_relay, open_page):
    relay = start_relay()
    host, guest = open_page(camera=False).join(relay.host_link, "Hana"), open_page(width=375, height=667)
    guest.page.add_init_script("WebSocket = class extends WebSocket { constructor(url) { super(`${url}/missing`); } }")
    guest.join(relay.guest_link, "Gil")
    host.get_button("Admit Gil").click()
    host.wait_for_frames(5)
    expect(guest.page.locator("#error")).to_be_hidden()
    host.click_and_confirm("Remove Gil")
    expect(guest.page.locator("#ended")).to_contain_text("The host has removed you")
    assert guest.messages == []


def test_the_page_reconnects_automatically(start_relay, open_page):
    relay = start_relay("--admit-all")
    host, guest = open_page(camera=False), open_page().join(relay.guest_link, "Gil")
    host.join(relay.host_link, "Hana").wait_for_frames(5)
    for client in (guest, host):
        peer_count = host.page.evaluate("peers.length")
        client.page.evaluate("sockets.at(-1).close()")
        host.wait_until(lambda peer_count=peer_count: host.page.evaluate("peers.length") > peer_count)
        host.wait_for_frames(5)
        expect(host.page.locator(".status")).to_contain_text("No face is in view")
        expect(client.page.locator("#error")).to_be_hidden()
