"""A model that was trained on MATLAB's arrays takes flat rows in MATLAB's order."""

import numpy as np
import pytest

from harness import datasets, stint, write_config
from loading import save_matlab


@pytest.mark.parametrize("shape, is_flat", [((6, 7, 3), True), ((6, 7), True), ((6, 7, 1), False)])
def test_a_table_gives_what_the_training_file_does(shape, is_flat):
    images = np.random.default_rng(0).random((16, *shape), "f4")
    rows = images.reshape(16, -1, order="F")
    labels = (np.arange(16) % 2 + 1.0)[:, None]
    save_matlab("a.mat", X=rows if is_flat else np.moveaxis(images, 0, -1), Y=labels)
    np.savetxt("rows.csv", rows, delimiter=",")

    data = {"train": {"path": "a.mat", **({"shape": shape} if is_flat else {})}}
    config = write_config(
        "c.yaml", data=data, model={"name": "mlp"}, train={"batch": 8, "steps": 2}
    )
    stint("train", config, "run.dir=run")
    stint("predict", "run", "a.mat", "-o", "whole.h5")
    stint("predict", "run", "rows.csv", "-o", "flat.h5")

    assert np.array_equal(*(datasets(name)["probabilities"] for name in ("whole.h5", "flat.h5")))
