"""Writing results."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

import msgspec

from ..core.errors import InputError


def print_json(value: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(value)).decode())


def output_path(name: str, source: str | None = None) -> Path:
    """Checked before the work is done, so that a typo does not waste it."""
    path = Path(name)
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot write {path}: {'it is a folder' if path.is_dir() else 'its folder does not exist'}")
    if source and path.exists() and Path(source).exists() and path.samefile(source):
        raise InputError(f"cannot write {path}: it is the input")
    return path


def write(path: Path, content: bytes) -> None:
    """Whole or not at all, except to a device or a pipe."""
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content)
            return
        path = path.resolve()
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".etlsched-") as folder:
            draft = Path(folder, "draft")
            draft.write_bytes(content)
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
