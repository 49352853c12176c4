"""Pickles as PyTables writes them, in every protocol."""

import pickle
from pathlib import Path

import numpy as np

names = ["größe €", "a\\b\n", "\U0001f427", 7, 2**70, None]
values = [names, [(1, names)], np.array([["a", 1.5], [None, True]], object)]
for index, value in enumerate(values):
    for protocol in range(6):
        Path(f"{index}-{protocol}").write_bytes(pickle.dumps(value, protocol))
Path("python-2").write_bytes(b"(lp1\nS'a'\np2\nag2\naI3\na.")
