"""stint init, and the completion of stint's words in bash."""

import os
import pty
import re
import select
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT, refusal, stint


def files_under(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(p.relative_to(folder)): (p.read_bytes(), os.access(p, os.X_OK)) for p in paths}


def test_it_writes_the_checkouts_scripts_and_configs():
    said = stint("init", "new/my project").stdout
    written, shipped = files_under("new/my project/jobs"), files_under(ROOT / "jobs")

    assert written.items() <= shipped.items()
    assert shipped.keys() - written.keys() == {
        "quickstart.sh",
        "packages.sh",
        "conda.sh",
        "environment.yml",
    }
    assert f"wrote {len(written)} files" in said and "sbatch jobs/train.sbatch" in said


def test_it_never_overwrites_and_restores_what_is_missing():
    stint("init", ".")
    Path("jobs/train.sbatch").write_text("mine")
    Path("jobs/sweep.sbatch").unlink()
    Path("jobs/array.sh").unlink()
    Path("jobs/array.sh").symlink_to("elsewhere")
    said = stint("init", ".").stdout

    assert Path("jobs/train.sbatch").read_text() == "mine"
    assert Path("jobs/array.sh").is_symlink() and not Path("jobs/elsewhere").exists()
    assert re.findall("kept your own (.*)", said) == ["jobs/train.sbatch", "jobs/array.sh"]
    assert "wrote 1 file " in said and Path("jobs/sweep.sbatch").exists()


def test_the_umask_counts():
    stint("init", ".", umask=0o027)
    assert Path("jobs/train.sbatch").stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize("words", [[], [""], ["a", "b"], ["--force", "a"], ["file"]])
def test_bad_arguments_write_nothing(words):
    Path("file").touch()
    assert re.search("usage: stint init DIR|name a folder that", refusal("init", *words))
    assert os.listdir() == ["file"]


def completed(typed):
    """The line of an interactive bash, after `typed` and a tab."""
    Path("rc").write_text(
        f"""PATH={BUILD}:$PATH
        source {ROOT}/cmake/completion.bash
        bind -x '"\\C-t": printf %s "$READLINE_LINE" >line; kill -HUP $$'
        echo ready"""
    )
    master, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    env = os.environ | {"HISTFILE": "", "INPUTRC": "/dev/null", "TERM": "xterm", "PS1": "> "}
    with subprocess.Popen(
        ["setsid", "--ctty", "--wait", "bash", "--rcfile", "rc", "-i"], env=env, **streams
    ) as bash:
        screen = b""
        while b"ready" not in screen:
            assert select.select([master], [], [], 120)[0], screen
            screen += os.read(master, 4096)
        os.write(master, f"{typed}\t\x14".encode())
        bash.wait(120)
    os.close(terminal)
    os.close(master)
    return Path("line").read_text()


@pytest.mark.parametrize(
    "typed, added",
    [
        ("stint tra", "in "),
        ("stint help conf", "ig "),
        ("stint train my-", "net.yaml "),
        ("stint train my-net.yaml --stop", "-after "),
        ("stint train my-net.yaml optimizer.nest", "erov="),
        ("stint train my-net.yaml run.device=cu", "da "),
        ("stint train my-net.yaml train.exact=f", "alse "),
        ("stint train my-net.yaml data.train.path=my-", "net.yaml "),
        ("stint pack --classes", "-from "),
        ("stint nonsense --st", ""),
    ],
)
def test_bash_completes(typed, added):
    Path("my-net.yaml").touch()
    assert completed(typed) == typed + added
