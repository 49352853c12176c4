"""IDX files of every type and rank."""

import gzip
import math
import struct
from pathlib import Path

for code, letter in {8: "B", 9: "b", 11: "h", 12: "i", 13: "f", 14: "d"}.items():
    for shape in [(4,), (3, 2), (2, 3, 3), (2, 5, 5, 3), (2, 1, 5, 5)]:
        values = [index % 3 for index in range(math.prod(shape))]
        layout = f">HBB{len(shape)}I{len(values)}{letter}"
        contents = struct.pack(layout, 0, code, len(shape), *shape, *values)
        Path(f"{code}-{len(values)}").write_bytes(contents)
Path("gzipped").write_bytes(gzip.compress(contents))
