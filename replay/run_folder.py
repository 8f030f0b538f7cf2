"""The folder that a run writes: `settings.json`, `summary.json`, records as Parquet, and `report.html`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any, Self

import msgspec

from bidder.files import replacing
from exchange.openrtb.errors import InputError

FORMAT = 1
DEFAULT_PARENT = Path("runs")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def create(cls, out: str | Path | None, kind: str, settings: object) -> Self:
        """Uses `out` if it is new or empty, and otherwise a new folder inside it."""
        folder = cls(_claim(Path(out) if out else None, kind))
        folder._write("settings.json", {"format": FORMAT, "kind": kind, "settings": settings})
        return folder

    @property
    def records(self) -> Path:
        """A folder of Parquet files that make one table."""
        return self.path / "records"

    @property
    def kind(self) -> str:
        return str(self._read("settings.json")["kind"])

    def settings(self) -> dict[str, Any]:
        return dict(self._read("settings.json")["settings"])

    def summary(self) -> dict[str, Any]:
        return self._read("summary.json")

    def write_summary(self, summary: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the summary as stored, which is also what `--json` prints."""
        stored = {"format": FORMAT, "kind": self.kind, "folder": str(self.path), **summary}
        self._write("summary.json", stored)
        return stored

    def _write(self, name: str, content: object) -> None:
        with replacing(self.path / name) as partial:
            partial.write_bytes(msgspec.json.format(msgspec.json.encode(content, enc_hook=os.fspath)) + b"\n")

    def _read(self, name: str) -> dict[str, Any]:
        file = self.path / name
        try:
            content = msgspec.json.decode(file.read_bytes(), type=dict[str, Any])
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{self.path} has no {name}; pass the folder of a finished run") from None
        except msgspec.DecodeError as error:
            raise InputError(f"{file} is damaged: {error}") from None
        if content.get("format") != FORMAT:
            raise InputError(f"{file} has format {content.get('format')}, not {FORMAT}; upgrade bidlab")
        return content


def _claim(out: Path | None, kind: str) -> Path:
    parent = out or DEFAULT_PARENT
    if parent.is_file():
        raise InputError(f"{parent} is a file; give --out a folder")
    parent.mkdir(parents=True, exist_ok=True)
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{kind}"
    path = parent if out and not any(parent.iterdir()) else parent / stem
    attempts = count(2)
    while True:
        try:
            # Only one of several runs that start together can create this.
            (path / "records").mkdir(parents=True)
        except FileExistsError:
            path = parent / f"{stem}-{next(attempts)}"
        else:
            return path
