"""Places on HDFS or another Hadoop file system, through Spark's JVM."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from .storage import LocalPlace, Place


def hadoop_place(session: SparkSession, path: str) -> Place:
    """A path with no scheme is on the default file system, as everywhere in Spark."""
    jvm: Any = session._jvm
    settings = session._jsparkSession.sessionState().newHadoopConf()
    with _as_os_error(path):
        named = jvm.org.apache.hadoop.fs.Path(path if "://" in path or path.startswith("/") else f"./{path}")
        system = named.getFileSystem(settings)
        whole = system.makeQualified(named)
    if whole.toUri().getScheme() == "file":  # Hadoop's local rename falls back on copying, which is not atomic
        return LocalPlace(Path(path if "://" not in path else whole.toUri().getPath()).resolve())
    return HadoopPlace(jvm, system, whole)


@contextmanager
def _as_os_error(place: object) -> Iterator[None]:
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        cause = str(error.java_exception.toString() if isinstance(error, Py4JJavaError) else error)
        kind = FileNotFoundError if "FileNotFoundException" in cause else OSError
        raise kind(None, cause.partition("\n")[0], str(place)) from None


class HadoopPlace(Place):
    def __init__(self, jvm: Any, system: Any, path: Any) -> None:
        self._jvm, self._api, self._system, self._path = jvm, jvm.org.apache.hadoop.fs, system, path

    def __str__(self) -> str:
        return str(self._path.toString())

    def __truediv__(self, name: str) -> Place:
        return HadoopPlace(self._jvm, self._system, self._api.Path(self._path, name))

    @property
    def parent(self) -> Place:
        return HadoopPlace(self._jvm, self._system, self._path.getParent() or self._path)

    def _call(self, method: str, *arguments: object) -> Any:
        with _as_os_error(self):
            return getattr(self._system, method)(*arguments)

    def exists(self) -> bool:
        return bool(self._call("exists", self._path))

    def is_folder(self) -> bool:
        return bool(self._call("isDirectory", self._path))

    def names(self) -> list[str]:
        try:
            paths = self._api.FileUtil.stat2Paths(self._call("listStatus", self._path))
        except FileNotFoundError:
            return []
        return [path.getName() for path in paths]

    def make_folder(self) -> None:
        self._call("mkdirs", self._path)

    def read(self, limit: int = 2**24) -> bytes:
        stream = self._call("open", self._path)
        with _as_os_error(self):
            try:
                return bytes(stream.readNBytes(limit))
            finally:
                stream.close()

    def write(self, content: bytes) -> None:
        stream = self._call("create", self._path)
        with _as_os_error(self):
            try:
                stream.write(content)
            finally:
                stream.close()

    def remove(self) -> None:
        self._call("delete", self._path, True)

    def replace(self, target: Place) -> None:
        self._rename(target, self._api.Options.Rename.OVERWRITE)

    def claim(self, target: Place) -> bool:
        try:
            self._rename(target, self._api.Options.Rename.NONE)
        except OSError:
            if target.exists() or not self.exists():
                return False
            raise
        return True

    def _rename(self, target: Place, option: Any) -> None:
        """FileSystem.rename() cannot overwrite, and moves a folder into one that exists. FileContext's does neither."""
        with _as_os_error(self):
            options = self._jvm.java.lang.reflect.Array.newInstance(option.getDeclaringClass(), 1)
            options[0] = option
            context = self._api.FileContext.getFileContext(self._system.getUri(), self._system.getConf())
            context.rename(self._path, self._api.Path(str(target)), options)

    def permissions(self) -> tuple[int, object]:
        status = self._call("getFileStatus", self._path)
        return status.getPermission().toShort(), status.getGroup()

    def set_mode(self, mode: int) -> None:
        self._call("setPermission", self._path, self._api.permission.FsPermission(f"{mode & 0o777:03o}"))

    def local_file(self, spare: Path) -> Path:
        self._call("copyToLocalFile", False, self._path, self._api.Path(f"file:{spare}"), True)
        return spare

    def take(self, file: Path) -> None:
        self._call("copyFromLocalFile", True, self._api.Path(f"file:{file}"), self._path)
