"""The tutorial's commands as it prints them, for its test and for the manual's pictures."""

import re
import shlex
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[1]
TEXT = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
_LINES = "".join(re.findall(r"(?s)```sh\n(.*?)```", TEXT)).splitlines()


def prepare(folder):
    """Do in `folder` what the first two lines do, and return each command's arguments."""
    assert _LINES[:2] == ["cp -r examples tutorial", "cd tutorial"]
    shutil.copytree(ROOT / "examples", folder, dirs_exist_ok=True)
    commands = [shlex.split(line) for line in _LINES[2:]]
    assert {words[0] for words in commands} == {"tfbs-scan"}
    return [words[1:] + ["--no-serve"] * (words[1] == "view") for words in commands]
