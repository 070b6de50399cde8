"""Print the warnings of a recording: python examples/guard_file.py VIDEO [MODEL]"""

import asyncio
import sys

import callguard


async def main(video: str, model: str | None = None) -> None:
    async with callguard.Guard(model) as guard:
        async for event in guard.file(video):
            if isinstance(event, callguard.WarningChanged):
                print(f"{event.time_s:.1f} s: warning {event.change} for face {event.face.id}")


asyncio.run(main(*sys.argv[1:]))
