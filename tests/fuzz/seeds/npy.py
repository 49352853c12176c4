"""NumPy files of each version and order, with many types and shapes."""

import itertools

import numpy as np

types = ["u1", "?", ">i2", "<i8", "<f2", "<f4", ">f8", "<U3", "c8", [("a", "i4")]]
shapes = [(4,), (3, 2), (2, 3, 3), (2, 3, 5, 5)]
for index, (kind, shape, order) in enumerate(itertools.product(types, shapes, "CF")):
    array = (np.arange(np.prod(shape)) % 3).reshape(shape).astype(kind, order=order)
    with open(str(index), "wb") as file:
        np.lib.format.write_array(file, array, version=(index % 3 + 1, 0))
