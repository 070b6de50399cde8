"""The relay's meetings."""

import asyncio
import hashlib
from contextlib import suppress

from callguard.errors import CallguardError
from callguard.incidents.calls import CallRecord
from callguard.relay.auth.operator_keys import Operator
from callguard.relay.call import RelayContext
from callguard.relay.meetings.meeting import Meeting
from callguard.relay.messages import EndedMessage, Send

MAX_MEETINGS = 8
"""For each operator."""
MAX_IDLE_MEETINGS = 64


class MeetingRegistry:
    """The oldest meetings without a socket are evicted from memory."""

    def __init__(self, context: RelayContext) -> None:
        self.context = context
        self._meetings: dict[str, Meeting] = {}

    def find_in_memory(self, meeting_id: str) -> Meeting | None:
        return self._meetings.get(meeting_id)

    def list_live_meetings(self) -> list[Meeting]:
        return [meeting for meeting in self._meetings.values() if meeting.is_live]

    async def join(self, operator: Operator, secret: str, title: str, send: Send) -> Meeting:
        """Return the meeting that `operator`'s page identifies by `secret`. It now sends its messages to `send`."""
        meeting_id = "meeting-" + hashlib.sha256(f"{operator.id}/{secret}".encode()).hexdigest()[:24]
        meeting = Meeting(self.context, CallRecord(meeting_id, title, "meeting", operator=operator.name))
        if meeting_id not in self._meetings:
            with suppress(CallguardError):  # An unreadable log must not leave a meeting unguarded.
                meeting.restore_state(await self.context.load_call(meeting_id))
        others = [each for each in self._meetings.values() if each.send and each.id != meeting_id]
        if sum(each.record.operator == operator.name for each in others) >= MAX_MEETINGS:
            raise CallguardError(f"callguard already guards {MAX_MEETINGS} meetings: stop guarding one first.")
        self._meetings.get(meeting_id, meeting).check_analysis_capacity()
        meeting = self._meetings[meeting_id] = self._meetings.pop(meeting_id, meeting)
        meeting.connect(send)
        for key in [key for key, each in self._meetings.items() if not each.send][:-MAX_IDLE_MEETINGS]:
            del self._meetings[key]
        return meeting

    async def evict_meeting(self, meeting_id: str) -> None:
        """End the meeting `meeting_id` if it is in memory, and drop it."""
        if meeting := self._meetings.pop(meeting_id, None):
            meeting.disconnect(EndedMessage("This meeting's record was deleted.", "call_ended"))
            await meeting.wait_for_tasks()

    async def close(self, message: EndedMessage) -> None:
        for meeting in self._meetings.values():
            meeting.disconnect(message)
        await asyncio.gather(*(meeting.wait_for_tasks() for meeting in self._meetings.values()))
