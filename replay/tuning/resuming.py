"""Finds the run that `--resume` goes on with, and checks that it is the same experiment."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from bidder.tuning.state import STATE_FILE, State
from exchange.openrtb.errors import InputError
from replay.run_folder import DEFAULT_PARENT, RunFolder

# These may differ, since the results so far do not depend on them.
FREE_SETTINGS = {
    "out",
    "speed",
    "linger",
    "metrics_host",
    "metrics_port",
    "bank",
    "workers",
    "trials",
    "bidder",
}

logger = logging.getLogger(__name__)


def latest_run(out: str | None, kind: str) -> RunFolder | None:
    """The newest run of this kind that is `out` itself or directly inside it."""
    parent = Path(out) if out else DEFAULT_PARENT
    files = [*parent.glob("settings.json"), *parent.glob("*/settings.json")]
    folders = (RunFolder(file.parent) for file in sorted(files, key=lambda file: -file.stat().st_mtime))
    return next((folder for folder in folders if folder.kind == kind), None)


def saved_state(folder: RunFolder, settings: Mapping[str, Any], trials: int | None) -> State | None:
    """None if the run was killed before its first window. More `trials` lengthen a run."""
    _check_same(folder, folder.settings(), msgspec.json.decode(msgspec.json.encode(settings)))
    if not (folder.path / STATE_FILE).exists():
        return None
    state = State.load(folder.path)
    if trials:
        state.problem = replace(state.problem, trials=trials)
    if len(state.completed) < state.problem.trials:
        state.confirmation = None
    logger.info("Resuming %s after %d of %d trials.", folder.path, len(state.completed), state.problem.trials)
    return state


def _check_same(folder: RunFolder, stored: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    for key in sorted(given.keys() - FREE_SETTINGS):
        if key == "tune":
            _check_same(folder, stored[key], given[key])
        elif stored.get(key) != given[key]:
            raise InputError(
                f"{folder.path} ran with {key} = {stored.get(key)!r}, not {given[key]!r}; "
                "repeat its command with --resume, or start a new run without"
            )
