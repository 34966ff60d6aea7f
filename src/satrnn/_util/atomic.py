"""Writing a file so that a crash or a full disk leaves the earlier one whole."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from satrnn._util.errors import FileError, InputTypeError, MissingFileError, file_errors

_PREFIX, _SUFFIX = ".satrnn-", ".part"


def check_writable(path: str | os.PathLike[str]) -> Path:
    """The file that `path` leads to. Call this before long work whose result goes there."""
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"expected a path to write to, not {type(path)}")
    target = Path(os.path.realpath(path))
    problem = f"cannot write {os.fspath(path)!r}"
    if not os.path.isdir(target.parent):
        raise MissingFileError(f"{problem}: its folder does not exist")
    if os.path.exists(target) and not os.path.isfile(target):
        raise FileError(f"{problem}: it is a folder or a device; name a file")
    if not os.access(target if os.path.exists(target) else target.parent, os.W_OK):
        raise FileError(f"{problem}: permission denied")
    return target


def _open_lock_file(directory: Path) -> int:
    """The kernel releases a lock on this file when its process ends, even by SIGKILL."""
    return os.open(directory / "lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def _remove_stale_directories(parent: Path) -> None:
    """Remove the temporary directories of writers that were killed."""
    for directory in parent.glob(f"{_PREFIX}*{_SUFFIX}"):
        if directory.is_symlink():
            continue
        # An error means that it is in use, already removed, or another user's.
        with contextlib.suppress(OSError), open(_open_lock_file(directory), "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(directory)


@contextlib.contextmanager
def _create_temporary_directory(parent: Path) -> Iterator[Path]:
    """A directory, because safetensors and pooch create temporary files of their own."""
    _remove_stale_directories(parent)
    while True:  # another writer may remove it as stale before it is locked
        with tempfile.TemporaryDirectory(_SUFFIX, _PREFIX, parent, True) as name:
            try:
                descriptor = _open_lock_file(Path(name))
            except FileNotFoundError:
                continue
            with open(descriptor, "rb") as lock:
                with contextlib.suppress(OSError):  # without locks, nothing is removed as stale
                    fcntl.flock(lock, fcntl.LOCK_EX)
                if Path(name, "lock").exists():
                    yield Path(name)
                    return


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft on the file system of `path`, which takes its place once the block has written it."""
    target = check_writable(path)
    with file_errors("write", path), _create_temporary_directory(target.parent) as directory:
        draft = directory / "draft"
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(target)


def write_bytes(path: str | os.PathLike[str], content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)
