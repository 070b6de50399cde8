from callguard import Cue, FaceReport, FrameChecked, State
from callguard.display.event_log import EventLog


def test_a_notice_is_logged_once_per_stream_and_is_not_a_warning():
    lines = []
    log, face = EventLog(lines.append), FaceReport(1, (0, 0, 1, 1), State.CANNOT_TELL, 0.1, cues=(Cue.LOOPED,))
    for name in ("Ada", "Bob", "Ada"):
        log(name, FrameChecked(name, 0, (face,)))
    assert [line[10:] for line in lines] == [f"Notice: {name}: {Cue.LOOPED.reason}." for name in ("Ada", "Bob")]
