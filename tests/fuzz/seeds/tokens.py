"""Text in each encoding, raw ids with each header, and the configs of two models."""

import json
from pathlib import Path

import numpy as np

for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32"):
    Path(encoding).write_bytes("Früh\r\n東京 😀\r".encode(encoding))

for magic, version, kind in ((20240520, 1, "<u2"), (20240801, 7, "<u4")):
    ids = np.arange(40, dtype=kind)
    header = np.array([magic, version, len(ids)] + [0] * 253, "<i4")
    Path(f"llmc-{version}").write_bytes(header.tobytes() + ids.tobytes())
    np.save(f"ids-{version}.npy", ids)

scaling = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1, "high_freq_factor": 4}
scaling["original_max_position_embeddings"] = 64
Path("gpt").write_text(json.dumps({"model_type": "gpt2", "n_embd": 8, "scale_attn_weights": True}))
Path("llama").write_text(json.dumps({"model_type": "llama", "rope_scaling": scaling}))
