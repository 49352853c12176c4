"""Makes pictures for tests and benchmarks, and augments them with the tool augment_samples."""

import io
import json
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from harness import BUILD

ADAM7 = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]


def photograph(height, width, seed=0):
    """RGB noise with the spectrum of natural scenes: less at finer scales, and less in colour."""
    random = np.random.default_rng(seed)
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    frequency[0, 0] = np.inf

    def field(slope):
        spectrum = np.fft.rfft2(random.normal(size=(height, width))) / frequency**slope
        values = np.fft.irfft2(spectrum, (height, width))
        return values / values.std()

    colour = np.stack([field(1.7) for _ in range(3)], axis=-1)
    return (120 + 45 * field(1.2)[..., None] + 25 * colour).clip(0, 255).astype(np.uint8)


def encode(picture, kind, **options):
    """The bytes of a file that Pillow writes, from an array or an image."""
    file = io.BytesIO()
    image = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
    image.save(file, kind, **options)
    return file.getvalue()


def png_chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png_of(width, height, depth, colour_type, interlaced, rows, extra=b""):
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlaced)
    chunks = [png_chunk(b"IHDR", header), extra, png_chunk(b"IDAT", zlib.compress(rows))]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks) + png_chunk(b"IEND", b"")


def plain_png(pixels, interlaced=False, extra=b""):
    """A PNG of H,W,C pixels in 8 or 16 bits, which covers the kinds that Pillow cannot write."""
    height, width, channels = pixels.shape
    stored = pixels.astype(pixels.dtype.newbyteorder(">"))
    passes = [stored[y::dy, x::dx] for y, x, dy, dx in ADAM7] if interlaced else [stored]
    rows = b"".join(b"\0" + row.tobytes() for part in passes if part.size for row in part)
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    return png_of(width, height, 8 * pixels.itemsize, colour_type, interlaced, rows, extra)


def run_augment(sample, epochs=0, channels=3, shape=(0, 0), before=None, **keys):
    """Takes an H,W,C array or a file's bytes. `before` runs in the child process."""
    if isinstance(sample, np.ndarray):
        form = ["f32" if sample.dtype == np.float32 else "u8", *sample.shape]
        sample = sample.tobytes()
    else:
        form = ["encoded", *shape, channels]

    Path("sample").write_bytes(sample)
    config = json.dumps({"augment": keys} if keys else {})
    command = [BUILD / "tests/augment_samples", config, *form, epochs, "sample"]
    return subprocess.run(
        list(map(str, command)), capture_output=True, timeout=120, preexec_fn=before
    )


def augmented(sample, epochs=0, **options):
    """The sample in each training epoch; or, without epochs, in validation."""
    done = run_augment(sample, epochs, **options)
    assert done.returncode == 0, done.stderr

    shape, values = done.stdout.split(b"\n", 1)
    inputs = np.frombuffer(
        values, "f4" if options.get("bits") == 16 else getattr(sample, "dtype", "u1")
    )
    inputs = inputs.reshape(max(epochs, 1), *map(int, shape.split()))
    return inputs if epochs else inputs[0]


def augment_refusal(sample, **options):
    done = run_augment(sample, **options)
    assert done.returncode == 2, done.stderr
    return done.stderr.decode()


def distance(first, second):
    """How far each value lies from its counterpart."""
    first, second = np.atleast_3d(np.asarray(first)), np.atleast_3d(np.asarray(second))
    assert first.shape == second.shape
    return np.abs(first.astype(np.float64) - second)
