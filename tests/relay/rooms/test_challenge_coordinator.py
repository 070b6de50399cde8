"""Permissions and policies of a room's Verify now."""

from unittest.mock import Mock

import pytest

from callguard.challenge import challenge_session, schedule
from callguard.errors import CallguardError
from callguard.relay.auth.tokens import Role
from callguard.relay.rooms import challenge_coordinator
from callguard.relay.rooms.participant import Participant
from tests.relay.peers import PeerClient, encode_clip

SETTINGS = {"admit_all": True}
pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.slow]


async def wait_for_result(host, since=0):
    return (await host.wait_for_message("verification", lambda message: "result" in message, since))["result"]


async def test_only_the_host_asks_and_only_the_guest_answers(links, monkeypatch):
    monkeypatch.setattr(schedule, "READY_S", 0.1)
    async with (
        PeerClient(links[0], "Hana") as host,
        PeerClient(links[1], "Gil") as guest,
        PeerClient(links[1], "Oz") as other,
    ):
        gil = (await host.wait_for_participant("Gil", streaming=False))["id"]
        with pytest.raises(CallguardError, match="camera is on"):
            await host.request("verify", deed="start", participant=gil)
        await guest.publish(encode_clip())
        await host.wait_for_message("checked")
        with pytest.raises(CallguardError, match="Only a host"):
            await other.request("verify", deed="start", participant=gil)
        await host.request("verify", deed="start", participant=gil)
        with pytest.raises(CallguardError, match="already"):
            await host.request("verify", deed="start", participant=gil)
        for other_client in (host, other):
            await other_client.request("verify", deed="decline")
        await guest.request("verify", deed="start")
        for step in (1, 2, 3):
            await guest.wait_for_message(
                "challenge", lambda message, step=step: message.get("prompt", {}).get("step") == step
            )
            await guest.request("verify", deed="skip", step=step)
        result = await wait_for_result(host)
        assert (result["outcome"], result["signs"]) == ("not_completed", [])
        assert [step["status"] for step in result["steps"]] == ["skipped"] * 3
        assert (await guest.wait_for_message("challenge", lambda m: m["phase"] == "finished")).keys() == {
            "type",
            "phase",
            "at_s",
        }
        assert (
            not other.get_messages("challenge")
            + other.get_messages("verification")
            + guest.get_messages("verification")
        )

        async with PeerClient(links[0], "Hana again") as returned:
            assert (await wait_for_result(returned))["strip"]
            await returned.request("verify", deed="stop")
        async with PeerClient(links[0], "Hana again") as returned:
            assert (await returned.wait_for_message("verification"))["phase"] == "closed"


async def test_no_answer_and_leaving_are_not_completed(links, monkeypatch):
    async with PeerClient(links[0], "Hana") as host:
        async with PeerClient(links[1], "Gil") as guest:
            await guest.publish(encode_clip())
            gil = (await host.wait_for_message("checked"))["participant"]
            with monkeypatch.context() as patch:
                patch.setattr(challenge_session, "ANSWER_TIMEOUT_S", 0.05)
                await host.request("verify", deed="start", participant=gil)
            assert (await wait_for_result(host))["reasons"] == [challenge_session.NO_ANSWER]
            since = len(host.messages)
            await host.request("verify", deed="start", participant=gil)
            await guest.request("verify", deed="start")
        result = await wait_for_result(host, since)
        assert (result["outcome"], result["reasons"]) == ("not_completed", [challenge_session.VIDEO_ENDED])


async def test_a_required_challenge_starts_on_admission_and_ends_when_the_host_leaves(links):
    async with PeerClient(links[1], "Gil") as guest:
        async with PeerClient(links[0], "Hana") as host:
            await host.request("set_verify_policy", policy="on_admission")
            await guest.publish(encode_clip())
            assert (await guest.wait_for_message("challenge"))["phase"] == "asked"
        await guest.wait_for_message("challenge", lambda message: message["phase"] == "finished")
        async with PeerClient(links[0], "Hana") as host:
            assert (await host.wait_for_participant("Gil"))["verification"]["outcome"] == "not_completed"
            assert (await wait_for_result(host))["reasons"] == ["the host left the call"]


@pytest.mark.parametrize(
    ("policy", "stays_inconclusive", "last_outcome", "expected_count"),
    [
        ("manual", True, None, 0),
        ("on_admission", True, None, 1),
        ("on_admission", False, "no_signs", 0),
        ("on_admission", False, "declined", 1),
        ("when_inconclusive", False, None, 0),
        ("when_inconclusive", True, "no_signs", 3),
        ("always", False, None, 1),
    ],
)
async def test_how_often_a_policy_challenges_in_25_minutes(
    policy, stays_inconclusive, last_outcome, expected_count, monkeypatch
):
    monitor = Mock(**{"challenge.status": challenge_session.CLOSED})
    guest = Participant("gil", "Gil", Role.GUEST)
    coordinator = challenge_coordinator.ChallengeCoordinator({"gil": guest}, {("gil", "camera"): monitor}, Mock())
    message = Mock(participant="gil", **{"status.stays_inconclusive": stays_inconclusive})
    for now_s in range(0, 1500, 5):
        monkeypatch.setattr(challenge_coordinator, "time", Mock(**{"monotonic.return_value": now_s}))
        coordinator.apply_policy(policy, message, last_outcome and {"outcome": last_outcome})
    assert monitor.challenge.request.call_count == expected_count
