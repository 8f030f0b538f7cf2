"""The model of some earlier days, which the walk-forward asks for at the start of each day."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import cache
from pathlib import Path

from bidder import ctr
from bidder.ctr.batch import LOG_COLUMNS
from bidder.ctr.model import Model
from exchange.openrtb.errors import InputError
from replay.logs.cache import cached_folder, discard, entry_name
from replay.logs.log import Log

MODEL_FILE = "pctr.model"


def model_of(days: Sequence[tuple[Log, date]], seed: int) -> Model:
    """Cached beside the parsed logs, under a name that changes with the rows, the seed and the code."""

    @cache
    def trained() -> Model:
        # XGBoost takes a second to import, which a cached model spares.
        from bidder.ctr.training import train

        tables = (log.day(day, LOG_COLUMNS) for log, day in days)
        return train(tables, seed=seed, synthetic=any(log.synthetic for log, _ in days))

    code = sorted(Path(ctr.__file__).parent.glob("*.py"))
    name = entry_name(code, repr((seed, [(log.digest, log.advertiser, day) for log, day in days])))
    folder = cached_folder(name, lambda folder: trained().save(folder / MODEL_FILE))
    with suppress(InputError):
        model = Model.load(folder / MODEL_FILE)
        # Training is what tells the user that there was too little to learn from.
        return model if model.content.trees else trained()
    discard(folder)
    return trained()
