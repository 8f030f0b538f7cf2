"""From what a user names (files, folders, globs) to the files that make up the log."""

import glob
import gzip
import logging
import lzma
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import IO, Any

import indexed_bzip2

from exchange.openrtb.errors import InputError

logger = logging.getLogger(__name__)

DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    # iPinYou's logs come as bz2, which takes longer to unpack than to parse. This uses every core.
    ".bz2": partial(indexed_bzip2.open, parallelization=0),
    ".gz": gzip.open,
    ".xz": lzma.open,
}
MAX_FILES = 10_000
SAMPLED_BYTES = 1 << 14
# In a folder, a file with such a name is a log even if it cannot be read, so damage is never passed over.
LOG_NAME = re.compile(r"(imp|clk|bid|leaderboard|bid_with_features_and_pctr)[._]|.*\.(log|theta)\.txt", re.I)
DATE_IN_NAME = re.compile(r"(?<!\d)\d{4}(-?)\d\d\1\d\d(?!\d)")


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, decompressed."""
    decompress = DECOMPRESSORS.get(path.suffix.lower())
    try:
        with decompress(path) if decompress else path.open("rb") as stream:
            yield stream
    except InputError:
        raise
    except (OSError, EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path}: {error.strerror}") from error
        raise InputError(f"{path}: damaged or cut short ({error}); copy or download it again") from error


def fingerprint(path: Path) -> bytes:
    """A digest of a file's size and of the bytes at each end."""
    size = path.stat().st_size
    with path.open("rb") as stream:
        start = stream.read(SAMPLED_BYTES)
        stream.seek(max(stream.tell(), size - SAMPLED_BYTES))
        return sha256(b"%d %b%b" % (size, start, stream.read(SAMPLED_BYTES))).digest()


def unpacked(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in DECOMPRESSORS else path


def truth_beside(impressions: Path) -> Path:
    """Where the generator puts the true CTRs of a file of impressions."""
    return impressions.with_name(f"truth.{unpacked(impressions).stem.removeprefix('imp.')}.parquet")


def clicks_beside(impressions: Path) -> list[Path]:
    """The click files next to `imp.DATE...`, of that date and the next one that has any."""
    found = DATE_IN_NAME.search(impressions.name)
    if not found:
        return []
    files = _one_copy_each(sorted(impressions.parent.glob("clk.[0-9]*")))
    return [path for path in files if path.name[4:12] >= found[0].replace("-", "")][:2]


def find_files(paths: Sequence[str | Path]) -> dict[Path, bool]:
    """Each file once, in order, and whether it must be a log rather than perhaps be one."""
    if not paths:
        raise InputError("no log was named; give files, folders or globs")
    files: dict[Path, bool] = {}
    for named in paths:
        path = Path(named).expanduser()
        matches = [path] if path.exists() else _matches_of(path)
        if not matches:
            raise InputError(
                f"{named}: no such file or folder; `bidlab data generate DIR` writes a log to try"
            )
        for match in matches:
            if match.is_dir():
                files |= {file: bool(LOG_NAME.match(file.name)) for file in _files_under(match)}
            elif not match.is_file():
                raise InputError(f"{match}: not a regular file; save the log to a file and name that")
            else:
                files[match] = match == path or bool(LOG_NAME.match(match.name))
    logs = [path for path in files if not re.fullmatch(r"truth\.\d{8}\.parquet", path.name)]
    return {path: files[path] for path in _one_copy_each(logs)}


def _matches_of(pattern: Path) -> list[Path]:
    # Unlike Path.glob, this takes absolute patterns and passes over hidden files, as a shell does.
    return sorted(map(Path, glob.glob(str(pattern), recursive=True)), key=_in_order)  # noqa: PTH207


def _files_under(folder: Path) -> list[Path]:
    files, seen, waiting = [], {folder.resolve()}, [folder]
    while waiting:
        for path in waiting.pop().iterdir():
            if path.name.startswith("."):
                continue
            if not path.is_dir():
                files.append(path)
            elif path.resolve() not in seen and not _is_a_run(path):
                seen.add(path.resolve())
                waiting.append(path)
        if len(files) + len(seen) > MAX_FILES:
            raise InputError(
                f"{folder} holds over {MAX_FILES:,} files; name the folder of the logs themselves"
            )
    return sorted((path for path in files if path.is_file() or LOG_NAME.match(path.name)), key=_in_order)


def _is_a_run(folder: Path) -> bool:
    """Our own records are tables too."""
    return (folder / "settings.json").is_file() and (folder / "records").is_dir()


def _in_order(path: Path) -> tuple[str, bool, str]:
    """Files without timestamps become days in this order: training before testing, and 2 before 10."""
    folder, name = (re.sub(r"\d+", lambda n: n[0].zfill(20), part) for part in (str(path.parent), path.name))
    return folder, not name.startswith("train"), name


def _one_copy_each(files: Sequence[Path]) -> list[Path]:
    """A file that is named twice, or lies beside the archive that it came from, would count twice."""
    chosen: dict[Path, Path] = {}
    for path in files:
        original = unpacked(path.resolve())
        other = chosen.setdefault(original, path)
        if other.resolve() != path.resolve():
            # The unpacked file is the quicker to read, and the one that may have been repaired.
            chosen[original], copy = (path, other) if unpacked(path) == path else (other, path)
            logger.warning("Skipped %s, a copy of %s.", copy, chosen[original].name)
    return list(chosen.values())
