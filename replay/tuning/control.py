"""Runs the controller on its own, against bidders that it reaches only through their admin APIs."""

import logging
import os
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace
from prometheus_client import CollectorRegistry

from bidder.admin_client import AdminError
from bidder.plan import Arm, Campaign, Plan
from bidder.settings import TOKEN_VARIABLE, Port
from bidder.strategies.registry import find_strategy
from bidder.tuning.problem import define_problem, only_arm, tuned_campaign
from bidder.tuning.replicas import Replicas
from bidder.tuning.settings import Length, TuneSettings
from bidder.tuning.state import State
from bidder.tuning.wall_clock import WallClockWindows
from bidder.tuning.windows import WindowFailed
from exchange.http.address import public_url, split_url
from exchange.openrtb.errors import InputError
from replay.cli.closing import finish
from replay.live.background import BackgroundLoop
from replay.run_folder import RunFolder
from replay.tuning.resuming import latest_run, saved_state
from replay.watch.server import serve_watch

USUAL_WINDOW = "1h"
USUAL_TRIALS = 12
NICENESS = 10

logger = logging.getLogger(__name__)


class ControlSettings(Struct, frozen=True, kw_only=True):
    bidder: list[str]
    clock: str | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    out: str | None = None
    metrics_host: str = "127.0.0.1"
    metrics_port: Port | None = None
    linger: Annotated[float, Meta(ge=0, le=1e9)] = 0
    tune: TuneSettings


def control(settings: ControlSettings, *, resume: bool, as_json: bool) -> int:
    """With `resume` and nothing to go on with, it starts afresh, so a service can always pass that flag."""
    stored = msgspec.to_builtins(replace(settings, bidder=list(map(public_url, settings.bidder))))
    resumed = latest_run(settings.out, "control") if resume else None
    state = saved_state(resumed, stored, settings.tune.trials) if resumed else None
    replicas = _connect(settings)
    plan = replicas.plans()[0]
    campaign = replace(tuned_campaign(plan, settings.tune.campaign), window=None)
    arm = only_arm(campaign)
    state = state or _new_state(settings, plan, campaign, arm)
    length = Length.parse(settings.tune.window or USUAL_WINDOW)
    windows = WallClockWindows(replicas, campaign, length, settings.tune.window_budget)

    if hasattr(os, "nice"):
        # On a shared host, fitting a model must not take time from bidding.
        os.nice(NICENESS)
    # Ax is imported only now, so that wrong input is refused at once.
    from bidder.tuning.controller import Controller
    from bidder.tuning.metrics import ControllerCollector
    from replay.tuning.display import print_result, trial_printer
    from replay.tuning.results import store_results

    with ExitStack() as stack:
        registry = _serve_metrics(settings, stack)
        folder = resumed or RunFolder.create(settings.out, "control", stored)
        controller = Controller(state, windows, folder.path)
        registry.register(ControllerCollector(controller))
        windows.take_over()
        controller.run(trial_printer(controller, as_json=as_json))

        summary = store_results(controller, folder, plan, campaign)
        summary |= {"seat": replicas.seat, "notes": [_settle(windows, summary)]}
        finish(folder, summary, print_result, as_json=as_json)
        logger.info(summary["notes"][0])
        with suppress(KeyboardInterrupt):
            time.sleep(settings.linger)
    return 0 if controller.has_all_trials else 1


def _connect(settings: ControlSettings) -> Replicas:
    for url in settings.bidder:
        split_url(url)
    token = os.environ.get(TOKEN_VARIABLE)
    if not token:
        raise InputError(f"set {TOKEN_VARIABLE} to the token that the bidders were started with")
    try:
        replicas = Replicas(settings.bidder, token)
    except AdminError as error:
        if "Bearer" not in str(error):
            raise
        raise InputError(
            f"a bidder refused {TOKEN_VARIABLE}; set it to the token that they all have"
        ) from None
    if settings.clock not in (None, replicas.clock):
        raise InputError(
            f"the bidders follow the {replicas.clock} clock; start them with --clock {settings.clock}"
        )
    return replicas


def _new_state(settings: ControlSettings, plan: Plan, campaign: Campaign, arm: Arm) -> State:
    auctions = plan.history.auctions_per_day
    budget_cpm = 1000 * campaign.budget / auctions if campaign.budget and auctions else None
    problem = define_problem(
        settings.tune,
        arm,
        plan.history,
        budget_cpm=budget_cpm,
        trials=USUAL_TRIALS,
        seed=settings.seed,
    )
    return State(problem=problem)


def _serve_metrics(settings: ControlSettings, stack: ExitStack) -> CollectorRegistry:
    registry = CollectorRegistry()
    if settings.metrics_port is not None:
        loop = stack.enter_context(BackgroundLoop())
        server = serve_watch(registry, settings.bidder, settings.metrics_host, settings.metrics_port)
        logger.info(
            "Metrics: http://%s:%d/metrics", settings.metrics_host, stack.enter_context(loop.entered(server))
        )
    return registry


def _settle(windows: WallClockWindows, summary: Mapping[str, Any]) -> str:
    """Only a confirmed setting replaces the seat's own. Returns a sentence on where the bidders stand."""
    try:
        windows.close()
    except AdminError as error:
        return f"A bidder may have a trial's settings until its window ends: {error}"
    if summary["verdict"]["status"] != "confirmed":
        return "The bidders keep their own settings."
    compared = summary["strategy"], summary["control"]["parameters"]
    try:
        windows.follow_operator()
        own, *others = windows.campaign.arms
        if others or (own.strategy, find_strategy(own.strategy).resolve(own.settings)) != compared:
            return "The bidders keep their settings, which have changed since the tuning began."
        windows.adopt((Arm(strategy=summary["strategy"], settings=summary["best"]["parameters"]),))
    except (AdminError, WindowFailed) as error:
        return f"The confirmed setting did not reach every bidder: {error}"
    return "The bidders now use the confirmed setting."
