"""Guard frames that your own code reads, here with OpenCV: python examples/guard_frames.py VIDEO [MODEL]"""

import asyncio
import json
import sys
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

import callguard


def read_frames(video: str) -> Iterator[tuple[NDArray[np.uint8], float]]:
    capture = cv2.VideoCapture(video)
    while capture.grab():
        bgr = np.asarray(capture.retrieve()[1], np.uint8)
        yield bgr[..., ::-1], capture.get(cv2.CAP_PROP_POS_MSEC) / 1000  # callguard takes RGB.


async def main(video: str, model: str | None = None) -> None:
    async with callguard.Guard(model) as guard:
        async for event in guard.frames(read_frames(video), name=video):
            print(json.dumps(callguard.as_json(event)))


asyncio.run(main(*sys.argv[1:]))
