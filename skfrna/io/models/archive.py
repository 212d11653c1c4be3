"""The members of a saved file: the model as JSON, its arrays as ``.npy``, and other libraries' objects for skops."""

import io
import json
from functools import cache
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import numpy as np

from skfrna.cohort.names import first_few
from skfrna.io.models.estimators import estimator_from
from skfrna.io.models.format2 import upgrade_from_2
from skfrna.io.models.format3 import upgrade_from_3
from skfrna.io.models.names import Trusted, allowed_names
from skfrna.io.models.packing import PLAIN, Packer, Unpacker, stand_in
from skfrna.io.source import parsing
from skfrna.typing import Model

WHAT = "a model written by skfrna.save"
_MODEL, _OTHERS = "model.json", "others.skops"


def write_members(model: Model, archive: ZipFile) -> None:
    """Add `model` to `archive`."""
    packer, members = Packer(), _Members(archive)
    packed = packer.pack(model)
    document = members.as_json({"estimators": packer.entries, "model": packed})
    archive.writestr(member_info(_MODEL), json.dumps(document))
    if members.others:
        import skops.io

        archive.writestr(member_info(_OTHERS), skops.io.dumps(members.others))


def member_info(name: str, *, compressed: bool = True) -> ZipInfo:
    """A member without the time of writing, so that the same model gives the same file."""
    info = ZipInfo(name)
    info.compress_type = ZIP_DEFLATED if compressed else ZIP_STORED
    return info


def read_members(archive: ZipFile, version: int, trusted: Trusted) -> Model:
    """The model that `write_members` added to `archive`, in this format `version`."""
    with parsing(WHAT):
        content = archive.read(_OTHERS) if _OTHERS in archive.namelist() else None
    others = load_with_skops(content, trusted) if content else []
    estimators: list[Model] = []

    @cache
    def array(member: str) -> np.ndarray:
        return np.load(io.BytesIO(archive.read(member)), allow_pickle=False)

    unpacker: Unpacker = Unpacker(
        {
            "entry": lambda position: estimators[position],
            "other": lambda position: unpacker.unpack(others[position]),
            "array": array,
            "scalar": lambda value, dtype: np.array(value, dtype)[()],
            "tuple": lambda items: tuple(items),
        }
    )
    with parsing(WHAT):
        document = json.loads(archive.read(_MODEL))
        for packed in document["estimators"]:
            entry = unpacker.unpack(packed)
            if version <= 2:
                upgrade_from_2(entry)
            if version <= 3:
                upgrade_from_3(entry)
            estimators.append(estimator_from(entry))
        return unpacker.unpack(document["model"])


def load_with_skops(content: bytes, trusted: Trusted) -> Any:
    """What a skops archive holds, if it names nothing but scikit-learn's own and the `trusted`."""
    import skops.io

    with parsing(WHAT):
        needed = skops.io.get_untrusted_types(data=content)
    unknown = sorted(set(needed) - allowed_names(trusted))
    if unknown:
        raise ValueError(
            f"it refers to {first_few(unknown, 20)}, which skfrna does not vouch for. If you do, list them in trusted=."
        )
    with parsing(WHAT):
        return skops.io.loads(content, trusted=needed)


class _Members:
    """Moves what JSON cannot hold out of a packed model: arrays into the archive, and the rest into `others`."""

    def __init__(self, archive: ZipFile) -> None:
        self.others: list[object] = []
        self._archive = archive
        # By the array's id, so that one that is held twice is written once.
        self._arrays: dict[int, str] = {}

    def as_json(self, packed: Any) -> object:
        if type(packed) in PLAIN:
            return packed
        if type(packed) is list:
            return [self.as_json(item) for item in packed]
        if type(packed) is tuple:
            return stand_in("tuple", items=self.as_json(list(packed)))
        if type(packed) is dict:
            return {key: self.as_json(value) for key, value in packed.items()}
        if isinstance(packed, np.generic) and packed.dtype.kind in "biufU":
            return stand_in("scalar", value=packed.item(), dtype=packed.dtype.str)
        if type(packed) is np.ndarray:
            return stand_in("array", member=self._write_array(packed))
        self.others.append(packed)
        return stand_in("other", position=len(self.others) - 1)

    def _write_array(self, array: np.ndarray) -> str:
        if id(array) not in self._arrays:
            member = self._arrays[id(array)] = f"arrays/{len(self._arrays)}.npy"
            # Fitted decimals hardly compress, and trying takes most of the time of saving and loading.
            info = member_info(member, compressed=array.dtype.kind != "f")
            with self._archive.open(info, "w", force_zip64=True) as stream:
                np.save(stream, array, allow_pickle=False)
        return self._arrays[id(array)]
