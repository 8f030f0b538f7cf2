"""The cache of parsed logs: a folder per log, named by a digest of its files and of the parser.

An entry is built under another name and then renamed, and removed the same way, so other processes see all
of it or none. Nothing here is needed: a reader whose entry is gone parses the log again.
"""

import atexit
import hashlib
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import platformdirs
import polars as pl

from exchange.openrtb.errors import InputError
from replay.logs.sources import fingerprint

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
DEFAULT_LIMIT_GB = 10
ABANDONED_AFTER_SECONDS = 24 * 3600
ENTRY_GLOB = "v[0-9]*-" + "[0-9a-f]" * 32
SCRATCH_PREFIX = "unfinished-"


def cache_folder() -> Path:
    return (
        Path(os.environ.get("BIDLAB_CACHE") or platformdirs.user_cache_dir("bidlab")).expanduser().absolute()
    )


def entry_name(files: Iterable[Path], settings: str) -> str:
    digest = hashlib.sha256(_code_digest() + settings.encode(errors="replace"))
    for path in files:
        # A program can put back a file's modification time, but not its change time. The bytes at each end
        # cover a small file that is rewritten within one tick of the file system's clock.
        status = path.stat()
        stamp = (str(path.resolve()), status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
        digest.update(ascii(stamp).encode() + fingerprint(path))
    return f"v{FORMAT_VERSION}-{digest.hexdigest()[:32]}"


@cache
def _code_digest() -> bytes:
    modules = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(module.read_bytes() for module in modules)).digest()


def cached_folder(name: str, fill: Callable[[Path], None]) -> Path:
    """The entry of that name. `fill` writes it if need be, elsewhere if the cache cannot take it."""
    entry = cache_folder() / "logs" / name
    limit_bytes = _limit_bytes()
    if os.access(entry, os.R_OK | os.X_OK):
        with suppress(OSError):
            os.utime(entry)
        return entry
    try:
        _build(entry, fill)
    except (OSError, pl.exceptions.PolarsError) as error:
        logger.warning(
            "Could not cache the log in %s (%s); set BIDLAB_CACHE to another folder.", entry.parent, error
        )
        return temporary_folder(fill)
    _evict(entry, limit_bytes)
    return entry


def temporary_folder(fill: Callable[[Path], None]) -> Path:
    folder = Path(mkdtemp(prefix="bidlab-log-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    try:
        fill(folder)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"could not write the parsed log to {folder} ({error}); set BIDLAB_CACHE to a folder with room"
        ) from error
    return folder


def discard(entry: Path) -> None:
    with suppress(OSError), TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=entry.parent) as trash:
        entry.rename(Path(trash, entry.name))


def _limit_bytes() -> float:
    setting = os.environ.get("BIDLAB_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    with suppress(ValueError):
        if float(setting) > 0:
            return float(setting) * 1e9
    raise InputError(f"BIDLAB_CACHE_GB is {setting!r}; give a number of gigabytes above zero")


def _build(entry: Path, fill: Callable[[Path], None]) -> None:
    entry.parent.mkdir(parents=True, exist_ok=True)
    # A temporary folder is private to its user, as a copy of their log should be.
    with TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=entry.parent) as scratch:
        fill(Path(scratch))
        try:
            Path(scratch).rename(entry)
        except OSError:
            # Another process may have built the same entry meanwhile, and its copy is as good.
            if not os.access(entry, os.R_OK | os.X_OK):
                raise


def _evict(newest: Path, limit_bytes: float) -> None:
    """Keeps the most recently used entries that fit, and always the newest. Entries can vanish meanwhile."""
    entries = []
    for entry in newest.parent.glob(ENTRY_GLOB):
        with suppress(OSError):
            size = sum(file.stat().st_size for file in entry.iterdir())
            entries.append((entry == newest, entry.stat().st_mtime, size, entry))
    total = 0
    for is_newest, _, size, entry in sorted(entries, reverse=True):
        total += size
        if total > limit_bytes and not is_newest:
            discard(entry)
    for scratch in newest.parent.glob(f"{SCRATCH_PREFIX}*"):
        with suppress(OSError):
            if scratch.stat().st_mtime < time.time() - ABANDONED_AFTER_SECONDS:
                shutil.rmtree(scratch)
