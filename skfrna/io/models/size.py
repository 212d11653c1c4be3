"""The limit on the memory that a saved model may take, judged from the sizes that its zip archive lists."""

import io
from zipfile import ZipFile, ZipInfo

from skfrna.io.models.archive import WHAT
from skfrna.io.source import parsing

# Fitted numbers hardly compress. Gene names do, and any cohort's fit in the fixed allowance.
_ALLOWANCE, _BYTES_PER_FILE_BYTE = 500e6, 50
# What a byte of JSON can become in Python objects. It is under the limit's, so an uncompressed file always passes.
_BYTES_PER_JSON_BYTE = 40


def check_size(content: bytes) -> None:
    """Raise a `ValueError` if a saved model would take more memory than a file of its size may."""
    if not _is_within_limit(content):
        raise ValueError(
            f"the file has {len(content) / 1e6:.1f} MB and would unpack past the limit for a model, which is "
            f"{_ALLOWANCE / 1e6:.0f} MB of memory plus {_BYTES_PER_FILE_BYTE} times its size. Ask for a new copy."
        )


def within_limit(content: bytes) -> bytes:
    """A saved model, without compression if that would put it past the limit."""
    if _is_within_limit(content):
        return content
    stored = io.BytesIO()
    with ZipFile(io.BytesIO(content)) as source, ZipFile(stored, "w") as target:
        for name in source.namelist():
            target.writestr(ZipInfo(name), source.read(name))
    return stored.getvalue()


def _is_within_limit(content: bytes) -> bool:
    limit = _ALLOWANCE + _BYTES_PER_FILE_BYTE * len(content)
    with parsing(WHAT):
        archive = ZipFile(io.BytesIO(content))
        needed = _memory(archive)
        # skops keeps other libraries' objects in an archive of its own.
        for name in archive.namelist():
            if name.endswith(".skops") and needed <= limit:
                needed += _memory(ZipFile(io.BytesIO(archive.read(name))))
    return needed <= limit


def _memory(archive: ZipFile) -> int:
    weights = [_BYTES_PER_JSON_BYTE if name.endswith(".json") else 1 for name in archive.namelist()]
    return sum(weight * member.file_size for weight, member in zip(weights, archive.infolist(), strict=True))
