"""Safetensors files of each type, with scalars, empty tensors and metadata."""

import json
import math
import struct

sizes = {"F32": 4, "F16": 2, "BF16": 2, "F64": 8, "I64": 8, "I32": 4, "U8": 1}
for kind, size in sizes.items():
    header = {"__metadata__": {"format": "pt"}}
    end = 0
    for index, shape in enumerate([[2, 3], [], [0, 4], [1, 2, 1, 2]]):
        begin, end = end, end + size * math.prod(shape)
        header[f"t{index}"] = {"dtype": kind, "shape": shape, "data_offsets": [begin, end]}

    text = json.dumps(header).encode()
    with open(kind, "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text + bytes(range(256 - end, 256)))
