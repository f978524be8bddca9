"""Files and folders, on this machine or behind Hadoop's file API, and writing them whole or not at all."""

from __future__ import annotations

import errno
import fcntl
import glob
import os
import secrets
import shutil
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from operator import and_
from pathlib import Path
from urllib.parse import unquote

from ...core.errors import InputError

OWNER, GROUP, OTHERS = 0o700, 0o070, 0o007  # masks of permission bits

Partition = tuple[tuple[str, str | None], ...]


class Place(ABC):
    """`str()` gives its absolute path or URI. Failures are OSErrors."""

    @abstractmethod
    def __truediv__(self, name: str) -> Place: ...

    @property
    @abstractmethod
    def parent(self) -> Place: ...

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def is_folder(self) -> bool: ...

    @abstractmethod
    def names(self) -> list[str]:
        """What the folder holds; nothing if it is missing."""

    @abstractmethod
    def make_folder(self) -> None: ...

    @abstractmethod
    def read(self, limit: int = 2**24) -> bytes: ...

    @abstractmethod
    def write(self, content: bytes) -> None: ...

    @abstractmethod
    def remove(self) -> None:
        """With all that it holds, if it is there."""

    @abstractmethod
    def replace(self, target: Place) -> None:
        """Move this file over the target, in one step. A private target stays private."""

    @abstractmethod
    def claim(self, target: Place) -> bool:
        """Move this folder in one step, unless the target exists or this folder is gone."""

    @abstractmethod
    def permissions(self) -> tuple[int, object]:
        """Its mode, and its group."""

    @abstractmethod
    def set_mode(self, mode: int) -> None: ...

    def readers(self, destination: Place) -> int:
        """A mask of those who can read this, and so may read a copy of it in that folder."""
        allowed, folder, group = self._read_bits() >> 2, self, self.permissions()[1]  # now where the search bits are
        # The folders that lead to both will guard the copy too.
        while (
            not f"{destination}/".startswith(f"{folder.parent}".rstrip("/") + "/") and f"{folder.parent}" != f"{folder}"
        ):
            folder = folder.parent
            allowed &= folder.permissions()[0]
        if allowed & 0o001:
            return OWNER | GROUP | OTHERS
        return OWNER | GROUP if allowed & 0o010 and group == destination.permissions()[1] else OWNER

    def _read_bits(self) -> int:
        """Those that this and all data files below it have."""
        below = (self / name for name in (self.names() if self.is_folder() else ()) if is_data(name))
        return reduce(and_, (each._read_bits() for each in below), self.permissions()[0])

    def restrict(self, mask: int) -> None:
        """Take away the permissions outside the mask, here and below."""
        if (mode := self.permissions()[0]) & 0o777 & ~mask:
            self.set_mode(mode & (mask | 0o7000))
        for name in self.names() if self.is_folder() else ():
            (self / name).restrict(mask)

    @abstractmethod
    def local_file(self, spare: Path) -> Path:
        """This file on this machine, downloaded to `spare` if need be."""

    @abstractmethod
    def take(self, file: Path) -> None:
        """Move a file of this machine here."""


class LocalPlace(Place):
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> Place:
        return LocalPlace(self.path / name)

    @property
    def parent(self) -> Place:
        return LocalPlace(self.path.parent)

    def exists(self) -> bool:
        return self.path.exists()

    def is_folder(self) -> bool:
        return self.path.is_dir()

    def names(self) -> list[str]:
        try:
            return os.listdir(self.path)
        except FileNotFoundError:
            return []

    def make_folder(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)

    def read(self, limit: int = 2**24) -> bytes:
        with self.path.open("rb") as file:
            return file.read(limit)

    def write(self, content: bytes) -> None:
        self.path.write_bytes(content)

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.path) if self.path.is_dir() else self.path.unlink()

    def replace(self, target: Place) -> None:
        with suppress(FileNotFoundError):
            shutil.copymode(str(target), self.path)
        flush(self.path)
        self.path.replace(str(target))

    def claim(self, target: Place) -> bool:
        try:
            for path in (*self.path.rglob("*"), self.path):
                flush(path)
            self.path.rename(str(target))  # POSIX refuses if the target holds anything
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT):
                return False
            raise
        flush(Path(str(target)).parent)
        return True

    def permissions(self) -> tuple[int, object]:
        facts = self.path.stat()
        return facts.st_mode & 0o7777, facts.st_gid

    def set_mode(self, mode: int) -> None:
        self.path.chmod(mode)

    def local_file(self, spare: Path) -> Path:
        return self.path

    def take(self, file: Path) -> None:
        shutil.move(file, self.path)


def flush(path: Path) -> None:
    """Syncs to disk before a rename: a power cut could otherwise keep the rename and lose the contents."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def draft_of(target: Path) -> Iterator[LocalPlace]:
    """A hidden, empty file beside the target, to `replace` it with. Those that killed runs left are removed."""
    prefix = f".{target.name[:50]}."
    for old in target.parent.glob(f"{glob.escape(prefix)}{'[0-9a-f]' * 8}.part"):
        with suppress(OSError), old.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # a live run holds a lock on its own
            old.unlink()
    draft = LocalPlace(target.with_name(f"{prefix}{secrets.token_hex(4)}.part"))
    try:
        with draft.path.open("xb") as file:
            with suppress(OSError):  # some file systems have no locks, and then nothing is removed either
                fcntl.flock(file, fcntl.LOCK_EX)
            if target.exists():
                draft.restrict(target.stat().st_mode | OWNER)
            yield draft
    finally:
        draft.remove()


def is_data(name: str) -> bool:
    """Spark passes over hidden names, except those of partitions."""
    return "=" in name or not name.startswith(("_", "."))


def data_files(root: Path, label: str) -> dict[Partition, list[Path]]:
    """A file, or a folder's files by the name=value folders that they are in. Hidden ones are skipped, as by Spark."""
    if not root.is_dir():
        return {(): [root]}
    found = defaultdict(list)

    def fail(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(root, onerror=fail, followlinks=True):
        folders[:] = sorted(name for name in folders if is_data(name))
        steps = (step.partition("=") for step in Path(folder).relative_to(root).parts if "=" in step)
        partition = tuple(
            (unquote(name), None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value))
            for name, _, value in steps
        )
        for name in sorted(files):
            if not name.startswith(("_", ".")):
                found[partition].append(Path(folder, name))
    if not found:
        raise InputError(f"{label} is a folder with no Parquet files")
    return found
