"""The tuning loop: Ax proposes, a window runs, and the bidder's own totals complete the trial."""

from collections.abc import Callable, Sequence
from pathlib import Path

from bidder.plan import Arm
from bidder.totals import ArmTotals
from bidder.tuning.allocation import Entry, next_arms
from bidder.tuning.beliefs import Beliefs
from bidder.tuning.problem import Parameters
from bidder.tuning.state import ArmResult, State, Tally, Trial
from bidder.tuning.surrogate import spread_out
from bidder.tuning.windows import WindowFailed, Windows

MAX_FAILURES_IN_A_ROW = 3
WARM_START_POINTS_PER_PARAMETER = 6
WARM_START_ROUNDS = 3
WARM_START_ROUND_SIZE = 4


class Controller:
    def __init__(self, state: State, windows: Windows, folder: Path | None = None) -> None:
        """Goes on from wherever `state` stands, and saves it in `folder` after every window."""
        self.state = state
        self.beliefs = Beliefs(state)
        # The trial whose window is open, for the metrics.
        self.running: Trial | None = None
        # Why the run stopped before its end.
        self.gave_up: str | None = None
        self._windows = windows
        self._folder = folder
        self._save()

    @property
    def has_all_trials(self) -> bool:
        return len(self.state.completed) >= self.state.problem.trials

    def warm_start(self, backtest: Callable[[Parameters], Tally], windows_long: float) -> None:
        """Searches on earlier traffic, as long as `windows_long` windows, before any money is spent."""
        problem, results = self.state.problem, self.state.warm_start

        def try_out(settings: Sequence[Parameters]) -> None:
            for parameters in settings:
                if all(parameters != result.parameters for result in results):
                    name = self._name_of(parameters)
                    results.append(
                        ArmResult(name, "challenger", parameters, windows_long, backtest(parameters))
                    )
            self.beliefs = Beliefs(self.state)

        count = WARM_START_POINTS_PER_PARAMETER * len(problem.search)
        try_out([problem.control, *spread_out(problem, count, skip=0)])
        for _ in range(0 if problem.frontier else WARM_START_ROUNDS):
            try_out(self.beliefs.propose(WARM_START_ROUND_SIZE))
        self._save()

    def run(self, after_trial: Callable[[Trial], None] = lambda trial: None) -> None:
        """Runs the trials that are left and then the confirmation, unless windows keep failing."""
        failures = 0
        while trial := self.step():
            after_trial(trial)
            failures = failures + 1 if trial.failure else 0
            if failures == MAX_FAILURES_IN_A_ROW:
                self.gave_up = trial.failure
                return

    def step(self) -> Trial | None:
        """Runs one window. None means that there is nothing left to do."""
        state, problem = self.state, self.state.problem
        if not self.has_all_trials:
            trial = self._play(next_arms(self.beliefs))
            state.trials.append(trial)
            if not trial.failure:
                self.beliefs = Beliefs(state)
                trial.leader = self.beliefs.leader
        elif (best := self.beliefs.leader) and best.parameters != problem.control and not state.confirmation:
            entries = [Entry("control", problem.control, 0.5), Entry("leader", best.parameters, 0.5)]
            trial = self._play(entries, held_out=True)
            if trial.failure:
                state.trials.append(trial)
            else:
                state.confirmation = trial
        else:
            return None
        self._save()
        return trial

    def _play(self, entries: Sequence[Entry], held_out: bool = False) -> Trial:
        trial = self.running = Trial(len(self.state.trials) + 1, [])
        for role, parameters, share in entries:
            trial.arms.append(ArmResult(self._name_of(parameters), role, parameters, share))
        strategy = self.state.problem.strategy
        arms = [Arm(name=a.name, strategy=strategy, settings=a.parameters, share=a.share) for a in trial.arms]
        name = f"{'confirmation' if held_out else 'trial'}-{trial.number}"
        try:
            played = self._windows.run(name, arms, held_out=held_out)
        except WindowFailed as failure:
            trial.failure = str(failure)
            return trial
        finally:
            self.running = None
        trial.window, trial.fresh, trial.lap = played.window, played.fresh, played.lap
        trial.start_ms, trial.end_ms, trial.size = played.start_ms, played.end_ms, played.size
        # Once a setting is put forward for confirmation, late outcomes must not swap it for another.
        for each in [trial] if held_out else [*self.state.completed, trial]:
            _credit(each, played.totals)
        if not trial.auctions:
            trial.failure = "the campaign saw no auctions in it"
        return trial

    def _name_of(self, parameters: Parameters) -> str:
        """A setting keeps its name, so that its arm keeps what it has learned about prices."""
        if parameters == self.state.problem.control:
            return "control"
        trials = self.state.trials + ([self.running] if self.running else [])
        arms = self.state.warm_start + [arm for trial in trials for arm in trial.arms]
        known = next((arm.name for arm in arms if arm.parameters == parameters), None)
        return known or f"arm-{len({arm.name for arm in arms} - {'control'}) + 1}"

    def _save(self) -> None:
        self.state.bookmark = self._windows.bookmark()
        if self._folder:
            self.state.save(self._folder)


def _credit(trial: Trial, totals: Sequence[ArmTotals]) -> None:
    rows = [row for row in totals if row.window == trial.window]
    for arm in trial.arms:
        tally = Tally.of(row for row in rows if row.arm == arm.name)
        # A bidder that has restarted may remember less than we do.
        if tally.auctions >= arm.tally.auctions:
            arm.tally = tally
