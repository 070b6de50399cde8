"""Writes the fixtures in this directory. It imports the internals of commit ba50651, and runs only against that commit:

git worktree add ../released ba50651 && pip install ../released
python -P tests/public/released/write_fixtures.py
"""

import asyncio
import io
import json
import runpy
import shutil
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

from PIL import Image

DIRECTORY = Path(__file__).parent
CENTURY_DAYS = 36_500
surface = SimpleNamespace(**runpy.run_path(str(DIRECTORY.parent / "surface.py")))


def load(name):
    """Return `module.attribute` of the released package, whose modules this tree may no longer have."""
    module, attribute = name.rsplit(".", 1)
    return getattr(import_module(f"callguard.{module}"), attribute)


def write_model():
    """Write a small RECCE with random weights, and the shipped model's recipe."""
    network = load("inference.card.NetworkSpec")(encoder="mobilenetv2_035", last_blocks=1, kind_head=True)
    card = load("inference.card.Card")(name="tiny", network=network, crop=load("faces.crop.CropSpec")(size_px=64))
    template = load("inference.model.Model")(surface.MODEL_DIRECTORY, card, load("inference.model.Profile")())
    surface.MODEL_DIRECTORY.mkdir(exist_ok=True)
    load("training.packing.pack_untrained")(template, surface.MODEL_DIRECTORY)
    result = json.loads(surface.run_command("scan", "--json", "--model", template.folder, surface.PORTRAIT_PATH))
    (DIRECTORY / "scan.json").write_text(json.dumps(result | {"source": "grace_hopper.jpg"}) + "\n")
    recipe_path = shutil.copy(load("training.recipe.find_recipe")("recce-live"), DIRECTORY / "recipe.toml")
    (DIRECTORY / "recipe.json").write_text(load("training.recipe.read_recipe")(recipe_path).model_dump_json() + "\n")


async def write_log(path):
    """Write every type of incident, an image, a pending webhook and a closed room to `path`."""
    api = import_module("callguard.api")
    Image.new("RGB", (32, 32), "teal").save(jpeg := io.BytesIO(), "JPEG")
    box, cue = (0.3, 0.2, 0.4, 0.5), api.Cue.LOOPED
    suspect = api.FaceReport(1, box, api.State.SUSPECT, 0.97, ("signs of a face swap",))
    looped = api.FaceReport(1, box, api.State.CANNOT_TELL, 0.4, (cue.reason,), cues=(cue,))
    events = [
        api.FrameChecked("video", 1.0, (suspect,)),
        api.WarningChanged("video", 1.0, suspect, "raised"),
        api.GuardStatus("video", "no video is arriving"),
        api.GuardStatus("video", None),
        api.WarningChanged("video", 9.0, api.FaceReport(1, box, api.State.NO_SIGNS, 0.1), "cleared"),
        api.FrameChecked("video", 12.0, (looped,)),
    ]
    step = load("guard.challenge.result.Step")(load("guard.challenge.actions.TURNS")[0], "Turn left", "done")
    snapshot = load("guard.challenge.result.Still")("Turn left", 2.0, jpeg.getvalue())
    result = api.VerificationResult(api.Outcome.SIGNS, (step,), ("the face slipped",), (), (snapshot,))
    async with load("incidents.journal.Journal")(path, CENTURY_DAYS, [], b"") as journal:
        for owner in (("interview", "guest-1", "Zoë Ångström", True), ("meetings", "meeting-1", "Meeting video")):
            feed = SimpleNamespace(name="video", model="recce-live@0123456789ab", pictures={1: jpeg.getvalue()})
            chronicle = load("relay.chronicle.Chronicle")(journal, feed, load("relay.chronicle.Subject")(*owner))
            for event in events:
                await chronicle.take(event)
            await chronicle.take_result(result.as_json(pictures=True))
        [first] = await journal.read(None, None, 1)
        expires_s = 2.0**32
        await journal.recorder.write(lambda log: log.owe(first["data"]["id"], "0" * 16, expires_s, json.dumps(first)))
        await journal.recorder.write(lambda log: log.close_room("closed", expires_s))


if __name__ == "__main__":
    write_model()
    (log_path := DIRECTORY / "incidents.sqlite3").unlink(missing_ok=True)
    asyncio.run(write_log(log_path))
    for name, options in (("export.json", ["--pictures"]), ("export.csv", ["--format", "csv"])):
        (DIRECTORY / name).write_text(surface.run_command("incidents", "export", "--log", log_path, *options), "utf-8")
    for area, collect in surface.COLLECTORS.items():
        (DIRECTORY / f"{area}.txt").write_text("".join(f"{line}\n" for line in sorted(set(collect()))))
