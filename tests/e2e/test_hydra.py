"""Defaults lists, interpolation and sweeps mean what they do in Hydra, which is the oracle."""

import os
import shlex
from pathlib import Path

import numpy as np
import pytest
import yaml
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from harness import assert_same_bits, refusal, stint, write_config, write_shard

FILES = {
    "base": "defaults: [optimizer: sgd, _self_]\ndata: {train: {path: data.h5}}\n"
    "model: {name: mlp}\ntrain: {batch: 8, steps: 4}\noptimizer: {weight_decay: 0.01}",
    "optimizer/sgd": "name: sgd\nlr: 0.1\nmomentum: 0.5",
    "optimizer/adamw": "name: adamw\nlr: 1e-3\nbetas: [0.8, 0.9]",
    "optimizer/slow": "defaults: [adamw, _self_]\nlr: 1e-5",
    "optimizer/clipped": "clip_norm: 2",
    "schedule/cosine": "name: cosine\nwarmup_steps: 2",
    "model/wide": "defaults: [/schedule@_global_.schedule: cosine]\nhidden: [9, 9]",
    "data/held": "defaults: [val: same, _self_]\nstandardize_inputs: false",
    "data/val/same": "path: data.h5",
    "data/val/other": "path: other.h5",
    "site/home": "# @package vars\nroot: .\nwidth: 6",
    "experiment/long": "# @package _global_\n# A comment.\n"
    "defaults: [_self_, override /optimizer: adamw]\ntrain: {steps: 9}\noptimizer: {lr: 0.02}",
}
OWN = "optimizer: {lr: 0.3}\n"
REFERRING = """
vars: {width: 5, sizes: [3, 4], which: width, folder: "${oc.env:STINT_TEST_FOLDER,nowhere}"}
data:
  train: {path: "${vars.folder}/data.h5"}
  val: ${data.train}
  test: {path: "${..val.path}"}
model: {hidden: ["${vars.width}", "${vars.sizes[1]}", "${vars.${vars.which}}", "${.0}"]}
train: {batch: 8, steps: "${.batch}", micro_batch: "${oc.decode:${oc.env:NO_SUCH,'4'}}"}
optimizer:
  lr: 1e-5
  groups: [{match: "fc${vars.sizes.0}", lr_scale: 0.5, weight_decay: "${.lr_scale}"}]
mlflow:
  run_name: lr ${optimizer.lr}, ${ model.name } ${oc.env:NO_SUCH, 'a, b}'}
    ${oc.env:NO_SUCH,${train.steps}}
  experiment: ${oc.env:NO_SUCH,null}
"""


def write_files(main):
    for path in ("data.h5", "other.h5"):
        write_shard(path, np.arange(48, dtype=np.float32).reshape(16, 3), np.arange(16) % 2)
    for name, text in (FILES | {"main": main}).items():
        Path(f"conf/{name}.yaml").parent.mkdir(parents=True, exist_ok=True)
        Path(f"conf/{name}.yaml").write_text(text + "\n")


def resolved(config, folder, *arguments):
    stint("train", config, *arguments, f"run.dir={folder}", "--stop-after", 0, status=75)
    stored = yaml.safe_load(Path(folder, "config.yaml").read_text())
    del stored["run"]["dir"]
    return stored


@pytest.mark.parametrize(
    "defaults, rest, arguments",
    [
        ("base, _self_", OWN, ""),
        ("_self_, base", OWN, ""),
        ("base.yaml, _self_", OWN, "optimizer.momentum=0.7 ~optimizer.weight_decay"),
        ("base, _self_", OWN, "optimizer=adamw"),
        ("base, _self_", "", "optimizer.lr=0.2 optimizer=slow"),
        ("base, _self_, override optimizer: slow", "", ""),
        ("base, _self_, override optimizer: [adamw, clipped]", "", ""),
        ("base, _self_", OWN, "~optimizer"),
        ("base, _self_", "schedule: {warmup_steps: 1, warmup_epochs: 1}", "+schedule=cosine"),
        ("base, schedule: null, optional augment: none, _self_", "", ""),
        ("base, schedule: '???', _self_", "", "schedule=cosine"),
        ("base, schedule/cosine, optimizer/clipped, _self_", "", ""),
        ("base, model: wide, data: held, _self_", "", "data/val=other"),
        ("base, data/val@data.test: same, _self_", "", "data/val@data.test=other"),
        ("base, _self_", OWN, "+experiment=long"),
        ("base, experiment: null, _self_", OWN, "experiment=long"),
        ("base, _self_", "", "+experiment=long optimizer=slow"),
        ("base, site: home, _self_", "model: {hidden: ['${vars.width}']}", "vars.width=7"),
        ("base, _self_", REFERRING, ""),
        ("base, _self_", REFERRING, "vars.width=2 optimizer.lr=0.25 '+run.seed=${vars.width}'"),
        (
            "base, _self_",
            "run: {seed: '${oc.env:NO_SUCH}'}\nloss: {name: '???'}",
            "run.seed=3 loss.name=auto",
        ),
        ("base, _self_", "vars: {a: 3}", "'+model.hidden=[${vars.a},2]' '++train.steps=${vars.a}'"),
    ],
)
def test_a_config_is_what_hydra_composes(defaults, rest, arguments, monkeypatch):
    monkeypatch.setenv("STINT_TEST_FOLDER", os.getcwd())
    write_files(f"defaults: [{defaults}]\n{rest}")
    with initialize_config_dir(str(Path("conf").resolve()), version_base=None):
        theirs = OmegaConf.to_container(compose("main", shlex.split(arguments)), resolve=True)
    theirs.pop("vars", None)

    ours = resolved("conf/main.yaml", "ours", *shlex.split(arguments))
    assert ours == resolved(write_config("theirs.yaml", **theirs), "theirs")


def test_without_self_an_argument_replaces_the_whole_section():
    write_files(f"defaults: [base]\n{OWN}")
    found = resolved("conf/main.yaml", "run", "optimizer=slow")["optimizer"]
    assert (found["name"], found["lr"], found["betas"]) == ("adamw", 1e-5, [0.8, 0.9])


def test_a_package_header_may_follow_a_document_marker():
    write_files("defaults: [base, _self_]")
    Path("conf/experiment/long.yaml").write_text(f"\ufeff---\r\n{FILES['experiment/long']}")
    assert resolved("conf/main.yaml", "run", "+experiment=long")["train"]["steps"] == 9


def test_a_run_keeps_what_the_environment_said_at_its_start():
    write_files("defaults: [base]\noptimizer:\n  lr: ${oc.env:RATE}")
    job = {"SLURM_JOB_ID": 77, "SLURM_SUBMIT_DIR": os.getcwd(), "RATE": 0.05}
    stint("train", "conf/main.yaml", "run.dir=whole", env={"RATE": 0.05})
    stint("train", "conf/main.yaml", "run.dir=run", "--stop-after", 2, status=75, env=job)

    changed = refusal("train", "conf/main.yaml", "run.dir=run", env={"RATE": 0.5})
    assert "optimizer.lr was 0.05 and is now 0.5" in changed
    del job["RATE"]
    stint("train", "conf/main.yaml", "run.dir=run", env=job | {"SLURM_RESTART_COUNT": 1})
    assert_same_bits("run", "whole")


@pytest.mark.parametrize(
    "name, value", [("HF_TOKEN", "hunter2"), ("SERVER", "https://me:hunter2@127.0.0.1")]
)
def test_a_secret_is_not_copied_into_the_config(name, value):
    write_files(f"defaults: [base]\nmlflow:\n  run_name: ${{oc.env:{name}}}")
    message = refusal("train", "conf/main.yaml", env={name: value})
    assert "seems to hold a secret" in message and "hunter2" not in message
    assert not Path("runs").exists()


@pytest.mark.parametrize("choices", ["1,2", "range(3)", "range(2,5)", "range(9, 0, -4)"])
def test_a_sweep_has_hydras_values(choices):
    write_files("defaults: [base, _self_]\nvars: {seed: 0}\nrun: {seed: '${vars.seed}'}")
    [theirs] = OverridesParser.create().parse_overrides([f"vars.seed={choices}"])
    lines = stint("sweep", "conf/main.yaml", f"vars.seed={choices}", "optimizer=sgd,slow").stdout

    assert [line.split()[3:5] for line in lines.splitlines()] == [
        [f"vars.seed={seed}", f"optimizer={name}"]
        for seed in theirs.sweep_string_iterator()
        for name in ("sgd", "slow")
    ]


def test_advice_on_sweeps():
    write_files("defaults: [base]")
    assert "no range of whole numbers" in refusal("sweep", "conf/main.yaml", "run.seed=range(3,1)")
    for arguments in (["-m", "run.seed=1,2"], ["run.seed=1,2"], ["run.seed=range(3)"]):
        assert "'stint submit'" in refusal("train", "conf/main.yaml", *arguments)
