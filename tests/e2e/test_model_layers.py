"""model.layers and model.freeze as a user meets them: what is printed, kept and refused."""

from pathlib import Path

import pytest

from harness import assert_same_bits, refusal, stint

CONVOLUTION = "convolution: {kernel: 3, outputs: 4}"
PATCHES = "patch_embedding: {patch: 4, outputs: 6}"
HEAD = "flatten, linear"


def with_layers(toy, layers):
    """The toy config with this YAML for its layers, on its third line."""
    rest = Path(toy).read_text().replace("model:\n  name: cnn\n", "")
    Path("own.yaml").write_text(f"model:\n  layers:\n    {layers}\n{rest}")
    return "own.yaml"


def nested(depth, settings=""):
    return (
        "[relu]" if depth == 0 else f"[block: {{{settings}layers: {nested(depth - 1, settings)}}}]"
    )


def aliased(depth):
    """Ten times as many items at each level."""
    return (
        "[relu]"
        if depth == 0
        else f"[block: &a{depth} {aliased(depth - 1)}" + f", block: *a{depth}" * 9 + "]"
    )


REFUSALS = [
    (
        "[conv2d: {kernel: 3}]",
        "own.yaml:3: unknown kind 'conv2d' in model.layers; did you mean 'convolution'?",
    ),
    (
        "- flatten\n    - linaer",
        "own.yaml:4: unknown kind 'linaer' in model.layers; did you mean 'linear'?",
    ),
    (
        "- convolution:\n        kernel_size: 3",
        "own.yaml:4: unknown key 'kernel_size'; did you mean 'kernel'?",
    ),
    ("- convolution:\n      kernel: 3", "own.yaml:3: each item of model.layers is one kind"),
    ("[convolution: {outputs: 3}]", "own.yaml:3: convolution needs 'kernel'"),
    ("[linear: {outputs: 3, outputs: 4}]", "outputs was already set"),
    ("[batch_norm: 64]", "batch_norm takes no bare value"),
    ("[dropout: 1]", "probability must be at most 0.99"),
    ("[linear: 4294967297]", "outputs must be at most"),
    ("[]", "model.layers is empty"),
    ("4", "model.layers must be a list"),
    ("[max_pool: [2, 2, 2]]", "3-D volumes are not supported"),
    (
        f"[{CONVOLUTION}, add: {{name: sum, with: input}}]",
        "layer sum (add): it adds 10x10x4 to 12x12x1",
    ),
    (
        f"[{CONVOLUTION}, concatenate: [input, previous]]",
        "layer 1 (concatenate): it joins 12x12x1 and 10x10x4",
    ),
    ("[concatenate: [input]]", "two inputs or more"),
    ("[relu: {name: skip}, add: skpi]", "nothing before it is named 'skpi'; did you mean 'skip'?"),
    ("[max_pool: 13]", "its 13x13 window does not fit its input, which is 12x12x1"),
    ("[max_pool: {kernel: 2, padding: 2}]", "more than half"),
    ("[max_pool: {kernel: 17, padding: 8}]", "limit of 256 pixels"),
    ("[convolution: {kernel: 1, outputs: 4, groups: 2}]", "2 groups do not divide"),
    ("[linear]", "its input is an image of 12x12x1"),
    ("[patch_embedding: {patch: 5, outputs: 6}]", "patches of 5x5 do not tile"),
    (f"[{PATCHES}, attention: 4]", "4 heads do not divide its 6 channels"),
    (f"[{CONVOLUTION}, attention: 2]", "(attention): it needs tokens, but its input is 10x10x4"),
    (f"[{PATCHES}, max_pool: 2]", "it needs an image, but its input is 9x6 tokens"),
    (f"[{PATCHES}, linear]", "it is the last and gives 9x4, but the targets need 4"),
    ("[flatten, linear: 5]", "it is the last and gives 5, but the targets need 4"),
    ("[flatten, linear, relu, linear]", "layer 1 (linear): only the last"),
    (f"[relu, gelu: {{from: input}}, {HEAD}]", "layer 0 (relu): nothing uses its output"),
    ("[relu: {name: a}, block: {name: a, layers: [relu]}]", "an earlier layer has the same name"),
    ("[relu: {name: a/b}]", "a name is words of letters"),
    ("[relu: {name: input}]", "are taken"),
    (f"[relu: {{name: {'a' * 500}}}]", "limit of 127 characters"),
    (f"[{CONVOLUTION}, flatten, concatenate: [previous, previous]]", "cannot match PyTorch's"),
    (f"[{CONVOLUTION}, flatten, linear: 400, add: '1']", "cannot match PyTorch's"),
    ("[convolution: {kernel: [11, 12], outputs: 2}, flatten]", "cannot match PyTorch's"),
    ("[max_pool: 6, flatten]", "no parameters to train"),
    (nested(8), "nested deeper than the limit of 8"),
    ("&self [block: *self]", "nested deeper than the limit of 8"),
    (aliased(6), "limit of 1024 items"),
    (nested(2, "repeat: 4096, "), "limit of 4096 layers"),
    ("[block: {repeat: 99, layers: [concatenate: [input, input]]}]", "limit of 2^28"),
    ("[block: {repeat: 99, layers: [convolution: {kernel: 1, padding: 1024}]}]", "limit of 2^28"),
    ("[flatten, linear: 1000000, linear: 1000000]", "limit of 2^31"),
]


@pytest.mark.parametrize("layers, message", REFUSALS, ids=range(len(REFUSALS)))
def test_bad_layers_are_refused(toy, layers, message):
    assert message in refusal("check", with_layers(toy, layers))


@pytest.mark.parametrize(
    "override, message",
    [
        (f"model.layers=[{HEAD}]", "model.name and model.layers are both set"),
        ("model.freeze=[conv1,bm1]", "'bm1', which matches no parameter; did you mean 'bn1'?"),
        ("model.freeze=conv", "matches no parameter"),
        ("model.freeze=*", "nothing to train"),
        ("model.name=vit_tiny", "does not fit its input, which is 12x12x1 (model.patch_size)"),
        ("model.stem=small", "has an effect only with"),
    ],
)
def test_bad_model_keys_are_refused(toy, override, message):
    assert message in refusal("check", toy, override)


def test_check_shows_layers_and_what_is_trained(toy):
    layers = f"model.layers=[{CONVOLUTION}, flatten, linear: {{name: fc}}]"
    output = stint("check", toy, "model.name=null", layers, "model.freeze=['0']").stdout
    rows = [line.split() for line in output.splitlines()]

    assert ["0", "convolution", "10x10x4", "40", "7,200", "frozen"] in rows
    assert ["fc", "linear", "4", "1,604", "3,200"] in rows
    assert ["parameters", "1,644"] in rows
    assert ["trainable", "1,604"] in rows


def test_a_run_resumes_under_any_spelling_of_its_layers_but_no_other_layers(toy):
    short = "[flatten, linear: 8, block: [dropout: 0.5, relu: {name: '007'}], linear]"
    long = """- flatten: {}
    - linear: {bias: yes, outputs: 8}
    - block:
        layers:
          - dropout: {<<: {probability: 5e-1}, from: previous}
          - relu: {name: "007"}
    - linear:"""
    stint("train", with_layers(toy, short), "run.dir=unbroken")
    stint("train", "own.yaml", "--stop-after", 3, status=75)

    assert "model.layers was" in refusal("train", with_layers(toy, short.replace("0.5", "0.4")))
    assert "model.freeze was" in refusal("train", with_layers(toy, short), "model.freeze=1")
    stint("train", with_layers(toy, long), ranks=2)
    assert_same_bits("run", "unbroken")
