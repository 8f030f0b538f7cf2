"""What seats may know on each replayed day: averages, a traffic forecast and a model, all from before it."""

from datetime import date
from pathlib import Path

from msgspec.structs import replace

from bidder.ctr.model import Model
from bidder.history import History
from exchange.openrtb.errors import InputError
from replay.history import HISTORY_COLUMNS, DaySums, history_of, read_totals, sums_of, whole_days
from replay.logs.log import Log, open_log
from replay.logs.sources import fingerprint
from replay.scenario import Scenario


class Past:
    def __init__(self, scenario: Scenario, log: Log) -> None:
        self._scenario = scenario
        self._log = log
        self._totals: History | None = None
        self.earlier_log: Log | None = None
        self._sums: dict[tuple[int, date], DaySums] = {}
        self._models: dict[date, Model] = {}

        paths = scenario.history
        if any(path.lower().endswith(".json") for path in paths):
            if len(paths) > 1:
                raise InputError("--history takes logs or one totals file, not both")
            self._totals = read_totals(Path(paths[0]))
        elif paths:
            try:
                self.earlier_log = open_log(
                    paths, advertiser=scenario.advertiser, columns=scenario.columns or None
                )
            except InputError as error:
                raise InputError(f"in the history: {error}") from error
            _refuse_the_same_rows(self.earlier_log, log)
            if not self.days_before(log.days[-1], replayed=False):
                raise InputError(f"the history has no day before {log.days[-1]}; pass earlier days")

    def days_before(self, day: date, *, replayed: bool = True) -> list[tuple[Log, date]]:
        """A day that is in both the history and the replayed log counts once."""
        log, earlier = self._log, self.earlier_log
        own = [each for each in log.days if each < day and replayed]
        if earlier is None:
            given = []
        elif earlier.dated and log.dated:
            given = [(earlier, each) for each in earlier.days if each < day and each not in own]
        else:
            given = [(earlier, each) for each in earlier.days]
        return given + [(log, each) for each in own]

    def can_train_for(self, day: date) -> bool:
        return any(log.has_features for log, _ in self.days_before(day))

    def model_for(self, day: date) -> Model:
        from replay.training import model_of

        if day not in self._models:
            days = [(log, each) for log, each in self.days_before(day) if log.has_features]
            self._models[day] = model_of(days, self._scenario.seed)
        return self._models[day]

    def history_for(self, day: date) -> History:
        protocol = self._scenario.protocol
        # The published protocols use the one given history throughout.
        days = self.days_before(day, replayed=protocol is None)
        learned = history_of(map(self._sums_of, days), ctr_from_pctr=protocol == "optimal-rtb")
        dated = [self._sums_of((log, each)) for log, each in days if log.dated and self._log.dated]
        timed = history_of(dated, hours=self._sums_of((self._log, day)).hours if dated else 0)
        hourly = timed.hourly if self._scenario.pacing == "traffic" else None
        history = replace(self._totals or learned, hourly=hourly, auctions_per_day=timed.auctions_per_day)

        traffic = self._scenario.traffic
        if not isinstance(traffic, str):
            return replace(history, auctions_per_day=traffic)
        if traffic == "history" and history.auctions_per_day:
            return history
        return replace(history, auctions_per_day=self._log.totals(day).rows, traffic_is_exact=True)

    def latest_whole(self, days: list[tuple[Log, date]]) -> tuple[Log, date]:
        sums = list(map(self._sums_of, days))
        return days[sums.index(whole_days(sums)[-1])]

    def _sums_of(self, log_day: tuple[Log, date]) -> DaySums:
        log, day = log_day
        if (id(log), day) not in self._sums:
            self._sums[id(log), day] = sums_of(log.day(day, HISTORY_COLUMNS))
        return self._sums[id(log), day]


def _refuse_the_same_rows(earlier: Log, log: Log) -> None:
    """Dates keep a replayed day out of its own history. Without them, only the files can tell."""
    if log.dated:
        return
    replayed = {fingerprint(file.path) for file in log.files}
    for file in earlier.files:
        if fingerprint(file.path) in replayed:
            raise InputError(
                f"the rows of {file.path} are both replayed and in the history; give --history only earlier"
                " rows or their totals"
            )
