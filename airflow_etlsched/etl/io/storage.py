"""Files and folders, on this machine or behind Hadoop's file API."""

from __future__ import annotations

import errno
import os
import shutil
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path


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
        """Move this file over the target, in one step."""

    @abstractmethod
    def claim(self, target: Place) -> bool:
        """Move this folder in one step, unless the target exists or this folder is gone."""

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
        _flush(self.path)
        self.path.replace(str(target))

    def claim(self, target: Place) -> bool:
        try:
            for path in (*self.path.rglob("*"), self.path):
                _flush(path)
            self.path.rename(str(target))  # POSIX refuses if the target holds anything
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT):
                return False
            raise
        _flush(Path(str(target)).parent)
        return True

    def local_file(self, spare: Path) -> Path:
        return self.path

    def take(self, file: Path) -> None:
        shutil.move(file, self.path)


def _flush(path: Path) -> None:
    """Or a power cut could keep a rename and lose what was renamed."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
