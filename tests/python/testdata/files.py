"""Writes and compares files with the safetensors package.

`files.py write DIR` fills a directory with files. `files.py compare DIR OTHER` demands the same tensors in the files of both.
"""

import math
import pathlib
import sys

import numpy as np
import safetensors

# What the package's writer calls each type, and the bytes of each item that it is given. An item of float4 is two elements.
SIZES = {
    "bool": 1, "int8": 1, "uint8": 1, "int16": 2, "uint16": 2, "int32": 4, "uint32": 4, "int64": 8, "uint64": 8,
    "float16": 2, "bfloat16": 2, "float32": 4, "float64": 8, "complex64": 8, "float4_e2m1fn_x2": 1,
    "float8_e4m3fn": 1, "float8_e4m3fnuz": 1, "float8_e5m2": 1, "float8_e5m2fnuz": 1, "float8_e8m0fnu": 1,
}
NOISE = np.random.default_rng(8).integers(0, 256, 1 << 20, dtype=np.uint8)


def spec(dtype, shape):
    return safetensors.TensorSpec(dtype=dtype, shape=shape, data_ptr=NOISE.ctypes.data, data_len=math.prod(shape) * SIZES[dtype])


def six_bit_file():
    """Only the Rust crate writes these types. So one tensor's header is edited, and the package's reader judges the outcome."""
    written = safetensors.serialize({"a": spec("uint8", [3]), "b": spec("uint8", [3]), "ids": spec("int64", [2])})
    size = int.from_bytes(written[:8], "little")
    header = written[8 : 8 + size]
    for dtype in (b"F6_E2M3", b"F6_E3M2"):
        header = header.replace(b'"U8","shape":[3]', b'"%s","shape":[4]' % dtype, 1)
    return len(header).to_bytes(8, "little") + header + written[8 + size :]


def write(directory):
    files = {
        "types": safetensors.serialize({dtype: spec(dtype, [3, 5]) for dtype in SIZES}, {"format": "pt"}),
        "large": safetensors.serialize({dtype: spec(dtype, [7, 1001]) for dtype in SIZES}),
        "empty": safetensors.serialize({f"{dtype} {shape}": spec(dtype, shape) for dtype in SIZES for shape in ([0], [3, 0, 2])}),
        "scalars": safetensors.serialize({dtype: spec(dtype, []) for dtype in SIZES if "float4" not in dtype}),
        "nothing": safetensors.serialize({}),
        "metadata": safetensors.serialize({}, {"": "", 'é"\\\n\0😀': "{}\x7f\u2028"}),
        "no metadata": safetensors.serialize({"x": spec("uint8", [1])}, {}),
        "long metadata": safetensors.serialize({"x": spec("uint8", [1])}, {"vocabulary": "v" * (17 << 20)}),
        "names": safetensors.serialize({name: spec("int16", [1]) for name in ["", " ", 'é"\\/\n\0\x1b😀', "\ufffd<&>", "dtype"]}),
        "axes": safetensors.serialize({"x": spec("float32", [1] * 99 + [2])}),
        "six bits": six_bit_file(),
    }
    for name, content in files.items():
        safetensors.deserialize(content)
        (pathlib.Path(directory) / f"{name}.safetensors").write_bytes(content)


def compare(directory, other):
    for path in pathlib.Path(directory).iterdir():
        want, got = (dict(safetensors.deserialize(p.read_bytes())) for p in (path, pathlib.Path(other) / path.name))
        assert got == want, path.name


{"write": write, "compare": compare}[sys.argv[1]](*sys.argv[2:])
