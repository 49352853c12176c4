"""Each optimizer and loss agrees with PyTorch in fp64, or with timm for LARS and LAMB."""

import numpy as np
import pytest

from harness import datasets, stint, toy_images, write_config, write_shard

pytestmark = pytest.mark.slow

STEPS = 6
BATCH = 16
SLOTS = 4
SHAPE = (8, 8, 1)
WEIGHTS = [0.3, 1, 2.5, 0.7]


def targets_of(kind, labels):
    random = np.random.default_rng(len(labels))
    return {
        "class": labels,
        "soft": (0.6 * np.eye(4)[labels] + 0.4 * random.dirichlet(np.ones(4), len(labels))).astype(
            np.float32
        ),
        "labels": (np.eye(4)[labels] + (random.random((len(labels), 4)) < 0.3))
        .clip(0, 1)
        .astype(np.float32),
        "real": (labels[:, None] + random.normal(0, 2, (len(labels), 4))).astype(np.float32),
    }[kind]


def train(name="mlp", targets="class", model_options=None, **sections):
    """Trains in stint. Returns PyTorch's model as it began, the batches, and the validation set."""
    from oracle import batches_of, state_of
    from peer import MODELS

    for split, count in (("train", STEPS * BATCH), ("val", 22)):
        images, labels = toy_images(count, seed=count, shape=SHAPE)
        write_shard(f"{split}.h5", images, targets_of(targets, labels))
    config = write_config(
        "config.yaml",
        run={"dir": "run", "device": "cpu"},
        data={"train": {"path": "train.h5"}, "val": {"path": "val.h5"}},
        model={"name": name, **(model_options or {})},
        train={"steps": STEPS, "batch": BATCH, "micro_batch": BATCH // SLOTS},
        schedule={"name": "constant"},
        **sections,
    )

    stint("train", config, "--stop-after", 0, status=75)
    model = MODELS[name](*SHAPE, 4, **(model_options or {})).double()
    model.load_state_dict(state_of("run/last.h5"), strict=True)
    stint("train", config)

    validation = [part[0] for part in batches_of(config, "val", 22, 1)]
    return model, zip(*batches_of(config, "train", BATCH, STEPS)), validation


def assert_same_course(
    model, optimizer, batches, criterion, clip_norm=None, after_step=None, tolerance=2e-3
):
    """The losses, each tensor's movement, and the optimizer's state, which shows the gradients."""
    import torch

    from oracle import assert_close_states, backward_by_slots, state_of

    first = {name: values.clone() for name, values in model.state_dict().items()}
    slots = SLOTS if list(model.buffers()) else 1
    losses = []
    for inputs, targets in batches:
        losses.append(backward_by_slots(model, criterion, inputs, targets, slots))
        if clip_norm:
            assert torch.nn.utils.clip_grad_norm_(model.parameters(), clip_norm) > clip_norm
        optimizer.step()
        if after_step:
            after_step()

    def moves(state):
        return {name: values - first[name] for name, values in state.items()}

    np.testing.assert_allclose(datasets("run/metrics.h5")["train/loss"], losses, rtol=1e-4)
    assert_close_states(moves(state_of("run/last.h5")), moves(model.state_dict()), tolerance)

    kept = {
        f"{moment}/{name}": values
        for name, parameter in model.named_parameters()
        for moment, values in optimizer.state[parameter].items()
        if moment != "step"
    }
    assert_close_states(state_of("run/last.h5", "optimizer"), kept, tolerance)


def assert_same_validation(model, criterion, validation):
    expected = criterion(model.eval()(validation[0]), validation[1]).item()
    assert datasets("run/metrics.h5")["val/loss"] == pytest.approx([expected], rel=1e-4)


def optimizer_of(name, parameters, **settings):
    import timm.optim
    import torch

    kinds = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
    return {**kinds, "lars": timm.optim.Lars, "lamb": timm.optim.Lamb}[name](parameters, **settings)


@pytest.mark.parametrize(
    "name, theirs",
    [("adam", {}), ("adamw", {}), ("lamb", {}), ("lars", {"momentum": 0.9, "weight_decay": 1e-4})],
)
def test_defaults(name, theirs):
    from torch.nn import CrossEntropyLoss

    model, batches, _ = train(optimizer={"name": name})
    optimizer = optimizer_of(name, model.parameters(), **theirs)
    assert_same_course(model, optimizer, batches, CrossEntropyLoss(), tolerance=2e-2)


@pytest.mark.parametrize(
    "name, settings",
    [
        ("sgd", {"lr": 0.1, "momentum": 0.8}),
        ("adam", {"lr": 3e-3, "betas": (0.8, 0.95), "eps": 1e-4}),
        ("adamw", {"lr": 3e-3, "betas": (0.8, 0.95), "eps": 1e-4}),
        ("lars", {"lr": 0.5, "momentum": 0.8, "nesterov": True, "eps": 1e-2, "trust_coeff": 0.02}),
        ("lamb", {"lr": 0.01, "betas": (0.8, 0.95), "eps": 1e-4}),
    ],
)
def test_every_setting_with_clipping_and_no_decay_on_biases(name, settings):
    from timm.optim import param_groups_weight_decay
    from torch.nn import CrossEntropyLoss

    ours = {key.removesuffix("_coeff"): value for key, value in settings.items()}
    ours |= {"name": name, "weight_decay": 0.1, "decay_norms_and_biases": False, "clip_norm": 0.2}
    model, batches, _ = train(optimizer=ours, loss={"class_weights": WEIGHTS})

    optimizer = optimizer_of(name, param_groups_weight_decay(model, 0.1), **settings)
    criterion = CrossEntropyLoss(model.fc1.bias.new_tensor(WEIGHTS))
    assert_same_course(model, optimizer, batches, criterion, clip_norm=0.2)


@pytest.mark.parametrize(
    "name, settings",
    [
        ("sgd", {"lr": 0.1, "momentum": 0.8}),
        ("adam", {"lr": 3e-3, "eps": 1e-4}),
        ("adamw", {"lr": 3e-3, "eps": 1e-4}),
        ("lars", {"lr": 5, "momentum": 0.8}),
        ("lamb", {"lr": 0.01, "eps": 1e-4}),
    ],
)
def test_groups_have_their_own_rate_and_decay(name, settings):
    from torch.nn import CrossEntropyLoss

    groups = [
        {"match": "fc1.bias", "weight_decay": 3},
        {"match": "fc[12]", "lr_scale": 0.25, "weight_decay": 0},
        {"match": "*.weight", "lr_scale": 2},
    ]
    ours = {"name": name, "weight_decay": 0.3, "clip_norm": 0.2, "groups": groups}
    model, batches, _ = train(optimizer=ours | settings)

    quarter = [model.fc1.weight, *model.fc2.parameters()]
    theirs = [
        {"params": [model.fc1.bias], "weight_decay": 3},
        {"params": quarter, "lr": settings["lr"] / 4, "weight_decay": 0},
        {"params": [model.fc3.weight], "lr": 2 * settings["lr"]},
        {"params": [model.fc3.bias]},
    ]
    adapts = {"always_adapt": True} if name in ("lars", "lamb") else {}
    optimizer = optimizer_of(name, theirs, weight_decay=0.3, **settings, **adapts)
    assert_same_course(model, optimizer, batches, CrossEntropyLoss(), clip_norm=0.2)


def test_what_a_vision_transformer_does_not_decay():
    from timm.optim import create_optimizer_v2
    from torch.nn import CrossEntropyLoss

    settings = {"lr": 1e-3, "weight_decay": 20, "eps": 1e-2}
    ours = {"name": "adamw", "decay_norms_and_biases": False, **settings}
    model, batches, _ = train(
        "vit_tiny", model_options={"patch_size": 4, "depth": 1}, optimizer=ours
    )

    optimizer = create_optimizer_v2(model, "adamw", **settings)
    assert_same_course(model, optimizer, batches, CrossEntropyLoss(), tolerance=1e-2)


def test_the_moving_average_and_its_validation():
    from timm.utils import ModelEmaV3
    from torch.nn import CrossEntropyLoss

    from oracle import assert_close_states, state_of

    model, batches, validation = train("cnn", optimizer={"lr": 0.01, "ema_decay": 0.7})
    average = ModelEmaV3(model, 0.7)
    steps = iter(range(1, STEPS + 1))
    optimizer = optimizer_of("sgd", model.parameters(), lr=0.01, momentum=0.9)

    assert_same_course(
        model,
        optimizer,
        batches,
        CrossEntropyLoss(),
        after_step=lambda: average.update(model, next(steps)),
    )
    assert_close_states(state_of("run/best.h5", "ema"), average.module.state_dict(), 1e-4)
    assert_same_validation(average.module, CrossEntropyLoss(), validation)


@pytest.mark.parametrize(
    "targets, ours, theirs, settings",
    [
        ("class", {"label_smoothing": 0.2}, "CrossEntropyLoss", {"label_smoothing": 0.2}),
        ("class", {"class_weights": WEIGHTS}, "CrossEntropyLoss", {}),
        (
            "class",
            {"class_weights": WEIGHTS, "label_smoothing": 0.2},
            "CrossEntropyLoss",
            {"label_smoothing": 0.2},
        ),
        (
            "soft",
            {"class_weights": WEIGHTS, "label_smoothing": 0.2},
            "CrossEntropyLoss",
            {"label_smoothing": 0.2},
        ),
        ("labels", {"name": "binary_cross_entropy"}, "BCEWithLogitsLoss", {}),
        ("real", {"name": "mse"}, "MSELoss", {}),
        ("real", {"name": "l1"}, "L1Loss", {}),
        ("real", {"name": "huber"}, "HuberLoss", {}),
        ("real", {"name": "huber", "delta": 0.4}, "HuberLoss", {"delta": 0.4}),
    ],
)
def test_losses(targets, ours, theirs, settings):
    import torch

    model, batches, validation = train(targets=targets, loss=ours, optimizer={"lr": 0.1})
    weights = {"weight": torch.tensor(WEIGHTS).double()} if "class_weights" in ours else {}
    criterion = getattr(torch.nn, theirs)(**settings, **weights)

    assert_same_course(
        model, optimizer_of("sgd", model.parameters(), lr=0.1, momentum=0.9), batches, criterion
    )
    assert_same_validation(model, criterion, validation)
