"""State dicts in each of torch.save's containers, written without PyTorch."""

import io
import pickle
import struct
import tarfile
import zipfile

MAGIC = 0x1950A86A20F9469CFC6C
VALUES = bytes(range(48))


def plain(value, protocol=2):
    """The opcodes that make the value."""
    return pickle.dumps(value, protocol)[2:-1]


def call(name, *arguments):
    return b"c" + name.replace(" ", "\n").encode() + b"\n(" + b"".join(arguments) + b"tR"


def whole(opcodes):
    return b"\x80\2" + opcodes + b"."


def mapping(**entries):
    pairs = b"".join(plain(key) + value for key, value in entries.items())
    return call("collections OrderedDict") + b"(" + pairs + b"u"


def tensor(kind, key, view, maker="v2", *more):
    storage = b"(" + plain("storage") + f"ctorch\n{kind}Storage\n".encode() + plain(key)
    storage += plain("cpu") + plain(12) + b"NtQ"
    name = f"torch._utils _rebuild_tensor_{maker}"
    return call(name, storage, *map(plain, view), plain(False), mapping(), *more)


STATE = mapping(
    dense=tensor("Float", "0", (0, (3, 4), (4, 1))),
    strided=call("torch._utils _rebuild_parameter", tensor("Float", "0", (1, (2, 3), (1, 4)))),
    half=tensor("Half", "1", (2, (2, 2, 5), (0, 5, 1))),
    count=tensor("Untyped", "2", (0, (), ()), "v3", b"ctorch\nuint16\n"),
)
SIZES = {"0": 4, "1": 2, "2": 1}

for name, root in {
    "bare": STATE,
    "nested": mapping(epoch=plain([1.5, 1 << 40, {b"a"}], 4), model=STATE),
    "two": mapping(first=STATE, second=STATE),
}.items():
    with zipfile.ZipFile(f"{name}.zip", "w") as archive:
        archive.writestr("a/data.pkl", whole(root))
        archive.writestr("a/byteorder", "little")
        for key in SIZES:
            archive.writestr(f"a/data/{key}", VALUES)

    with open(f"{name}.old", "wb") as file:
        for value in (MAGIC, 1001, {"little_endian": True}):
            pickle.dump(value, file, 2)
        file.write(whole(root) + pickle.dumps(list(SIZES), 2))
        file.writelines(struct.pack("<q", len(VALUES) // size) + VALUES for size in SIZES.values())

STORAGE = whole(b"(K\1" + plain("cpu") + b"ctorch\nFloatStorage\nt") + struct.pack("<q", 12)
TENSOR = pickle.dumps((3, 2, None), 2) + struct.pack("<6q", 2, 2, 3, 1, 2, 1)
packed = io.BytesIO()
with tarfile.open(fileobj=packed, mode="w") as tar:
    for name, contents in {
        "pickle": whole(mapping(weight=plain("3") + b"Q")),
        "tensors": whole(plain(1)) + TENSOR,
        "storages": whole(plain(1)) + STORAGE + VALUES + pickle.dumps([(2, 1, 2, 8)], 2),
    }.items():
        member = tarfile.TarInfo(name)
        member.size = len(contents)
        tar.addfile(member, io.BytesIO(contents))
with open("oldest.tar", "wb") as file:
    file.write(packed.getvalue()[: 7 * 512])
