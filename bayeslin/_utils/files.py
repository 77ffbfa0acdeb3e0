"""Writes a file whole or not at all."""

import errno
import os
import shutil
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from uuid import uuid4

_OWNER_ONLY, _ANYONE = 0o600, 0o666  # The umask narrows these, as it does for any new file.


def write_whole(path: str | PathLike[str], content: bytes | memoryview) -> None:
    """Write under a temporary name beside `path`, and then rename.

    A file that is replaced keeps its permissions, and a read-only one is refused.
    """
    named = Path(path).expanduser()
    if named.exists() and not named.is_file():  # A pipe or a device must not be renamed over.
        named.write_bytes(content)
        return
    target = named.resolve()
    replacing, temporary = target.exists(), target.with_name(f".{uuid4().hex}.tmp")
    if replacing and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    try:
        opener = partial(os.open, mode=_OWNER_ONLY if replacing else _ANYONE)
        with open(temporary, "xb", opener=opener) as file:
            file.write(content)
        if replacing:
            _copy_permissions(target, temporary)
        temporary.replace(target)
    except OSError as error:  # The user knows nothing of the temporary name.
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def _copy_permissions(old: Path, new: Path) -> None:
    """Give the new file the old one's group and owner, as far as this user may, and its mode."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, -1, old.stat().st_gid)
            os.chown(new, old.stat().st_uid, -1)
    shutil.copymode(old, new)


def same_file(first: Path, second: Path) -> bool:
    """Return whether two names lead to one file, which need not exist yet."""
    if first.exists() and second.exists():
        return first.samefile(second)
    # Windows and macOS ignore case, so names that differ only in case are taken as one.
    return str(first.resolve()).casefold() == str(second.resolve()).casefold()
