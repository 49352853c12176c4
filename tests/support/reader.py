"""Follows a page of the manual as a reader would, block by block, in the current folder."""

import os
import re
import subprocess
from pathlib import Path

from harness import BUILD, ROOT, environment

BLOCK = re.compile(r"(.*?)^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)

# A stint that --stop-after has ended gives 75. The last line hands the variables to the next block.
SHELL = """trap 'status=$?; ((status == 75)) || exit $status' ERR
{}
env -0 >.variables"""


class Reader:
    """It has one Python session and one shell. `printed` is the output of its commands."""

    def __init__(self, **variables):
        self.names = {"__name__": "reader"}
        self.env = environment(PATH=f"{BUILD}:{os.environ['PATH']}", **variables)
        self.printed = ""

    def follow(self, page, section="", changes=None):
        """`changes` replaces text in the blocks, and each must apply."""
        text = (ROOT / page).read_text()
        if section:
            text = re.search(rf"^#+ {section}\n(.*?)(^## |\Z)", text, re.MULTILINE | re.DOTALL)[1]
        blocks = BLOCK.findall(text)

        for old, new in (changes or {}).items():
            assert any(old in code for _, _, code in blocks), f"{page} no longer has {old!r}"
            blocks = [(prose, kind, code.replace(old, new)) for prose, kind, code in blocks]

        for prose, kind, code in blocks:
            if kind == "python":
                exec(code, self.names)
            elif kind == "yaml":
                Path(re.search(r"Save this as `(.+?)`", prose)[1]).write_text(code)
            elif kind == "sh":
                self.type(code)

    def type(self, commands):
        done = subprocess.run(
            ["bash", "-c", SHELL.format(commands)],
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, f"{commands}\n{done.stderr}"
        self.printed += done.stdout
        entries = Path(".variables").read_text().split("\0")
        self.env = dict(entry.split("=", 1) for entry in entries if entry)
