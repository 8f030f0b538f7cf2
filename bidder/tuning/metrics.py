"""The controller's Prometheus series, read from its state at scrape time."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from bidder.tuning.controller import Controller

PREFIX = "bidlab_controller_"


class ControllerCollector(Collector):
    def __init__(self, controller: Controller) -> None:
        self._controller = controller

    def collect(self) -> Iterator[Metric]:
        state = self._controller.state
        completed = state.completed
        latest = self._controller.running or state.confirmation or next(reversed(state.trials), None)
        yield GaugeMetricFamily(
            f"{PREFIX}trial", "The latest window's number.", latest.number if latest else 0
        )

        windows = CounterMetricFamily(f"{PREFIX}windows", "Windows that have ended.", labels=["outcome"])
        windows.add_metric(["completed"], len(completed) + bool(state.confirmation))
        windows.add_metric(["failed"], len(state.trials) - len(completed))
        yield windows

        shares = GaugeMetricFamily(
            f"{PREFIX}arm_share", "Share of the latest window's traffic.", labels=["arm"]
        )
        for arm in list(latest.arms) if latest else ():
            shares.add_metric([arm.name], arm.share)
        yield shares

        coefficients = GaugeMetricFamily(
            f"{PREFIX}best_coefficient", "The best setting so far.", labels=["name"]
        )
        results = GaugeMetricFamily(
            f"{PREFIX}best_objective", "What it brings in a window.", labels=["metric"]
        )
        if leader := next((trial.leader for trial in reversed(completed) if trial.leader), None):
            for name, value in leader.parameters.items():
                coefficients.add_metric([name], value)
            for name in (state.problem.goal, "spend"):
                results.add_metric([name], leader.metrics[name].mean)
        yield coefficients
        yield results
