"""NumPy archives, stored and deflated, whose arrays have the usual names and others."""

import numpy as np

x, y = np.arange(12.0).reshape(4, 3), np.arange(4) % 2
contents = [
    {"x": x, "y": y},
    {"arr_0": np.asfortranarray(x), "arr_1": y.astype(str)},
    {"train_images": x.astype("u1").reshape(4, 3, 1), "train_labels": y, "more": y},
    {"only": y},
]
for index, arrays in enumerate(contents):
    np.savez(f"stored-{index}", **arrays)
    np.savez_compressed(f"deflated-{index}", **arrays)
