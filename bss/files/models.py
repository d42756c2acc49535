"""Model files: zip archives of plain arrays, which `numpy.load` reads too (docs/format.md)."""

import io
import math
import zipfile
import zlib
from collections.abc import Mapping
from functools import cache
from importlib.resources import as_file, files
from pathlib import Path
from tokenize import TokenError

import numpy as np

from bss.errors import BssError
from bss.files.reader import check_readable
from bss.speech.coding.model import Model

VERSIONS = {"articulator": 1, "word": 2}  # that are written; every earlier one is read too
MOST_BYTES = 1 << 26  # of a file, and of its arrays once unpacked
MOST_ARRAYS = 64

# Coded files name their model, so every model that was ever shipped stays here for good.
SHIPPED = {"7558c595": "librispeech-1.npz"}
DEFAULT = "7558c595"


def model_bytes(kind: str, arrays: Mapping[str, np.ndarray]) -> bytes:
    """Return a model's file, which is the same for the same arrays."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in {f"bss_{kind}_model": np.array(VERSIONS[kind], "<i4"), **arrays}.items():
            member = io.BytesIO()
            np.lib.format.write_array(member, array.copy(order="C"), (1, 0), allow_pickle=False)
            archive.writestr(
                zipfile.ZipInfo(f"{name}.npy"), member.getvalue(), zipfile.ZIP_DEFLATED
            )
    return file.getvalue()


def read_arrays(path: Path, kind: str) -> dict[str, np.ndarray]:
    """Return the arrays of a model file of this kind, or refuse it."""
    maker = "bss train" if kind == "articulator" else "bss words train"
    foreign = BssError(f"{path} is damaged or is no {kind} model; name a file from `{maker}`.")
    if check_readable(path) > MOST_BYTES:
        raise foreign
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if (
                len(members) > MOST_ARRAYS
                or sum(member.file_size for member in members) > MOST_BYTES
                or any(member.compress_type not in (0, zipfile.ZIP_DEFLATED) for member in members)
            ):
                raise foreign
            arrays = {m.filename.removesuffix(".npy"): _array(archive, m) for m in members}
        version = int(arrays.pop(f"bss_{kind}_model").item())
    except _FAULTS:
        raise foreign from None
    if not 1 <= version <= VERSIONS[kind]:
        raise BssError(f"{path} is in version {version} of the model format; update bss.")
    return arrays


# What zipfile, zlib and numpy's header parser raise on bytes that are not what they expect.
_FAULTS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(KeyError, OverflowError, SyntaxError, TokenError, TypeError, ValueError),
)


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    """Unlike `numpy.load`, this never makes room for more than the member really holds."""
    with archive.open(member) as file:
        data = io.BytesIO(file.read(member.file_size))
    np.lib.format.read_magic(data)
    shape, fortran, kind = np.lib.format.read_array_header_1_0(data)
    if kind.kind not in "iuf":
        raise TypeError(kind)
    flat = np.frombuffer(data.getbuffer(), kind, math.prod(shape), data.tell())
    return flat.reshape(shape, order="F" if fortran else "C").copy(order="C")


def load_model(path: Path) -> Model:
    """Read an articulator model."""
    arrays = read_arrays(path, "articulator")
    try:
        return Model(arrays)
    except BssError:
        raise BssError(f"{path} is a damaged articulator model; copy or train it again.") from None


@cache
def shipped_model(identity: str = DEFAULT) -> Model:
    """Return one of the models that come with bss."""
    if identity not in SHIPPED:
        raise BssError(
            f"The speech was coded with model {identity}, which does not come with this bss; "
            "give the file of that model, or update bss."
        )
    with as_file(files("bss.speech") / SHIPPED[identity]) as path:
        return load_model(path)
