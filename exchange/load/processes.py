"""Runs the jobs of a load test, in processes of their own if there are several, and adds up the results."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from threading import Event
from typing import cast

from exchange.load.job import Job, Progress, Reporter, run_job
from exchange.load.tally import Tally

READY, STOP = "ready", "stop"


def run_jobs(jobs: Sequence[Job], show: Callable[[Progress], None], start_at: float, stop: Event) -> Tally:
    """After their warm-up all jobs start together, at the epoch time `start_at` if that is later.

    `stop` ends them early, with the results so far.
    """

    def wait_for_start() -> None:
        if stop.wait(start_at - time.time()):
            raise KeyboardInterrupt

    def report(progress: Progress) -> bool:
        show(progress)
        return not stop.is_set()

    if len(jobs) == 1:
        return run_job(jobs[0], wait_for_start, report)
    context = multiprocessing.get_context("spawn")
    pipes = [context.Pipe() for _ in jobs]
    children = [
        context.Process(target=_child, args=(job, theirs), daemon=True)
        for job, (_, theirs) in zip(jobs, pipes, strict=True)
    ]
    try:
        for child, (_, theirs) in zip(children, pipes, strict=True):
            child.start()
            theirs.close()
        return _gather([ours for ours, _ in pipes], wait_for_start, report)
    finally:
        for child in children:
            if child.pid:
                child.kill()
                child.join()


def _gather(pipes: list[Connection], wait_for_start: Callable[[], None], report: Reporter) -> Tally:
    progress = dict.fromkeys(pipes, Progress())
    running, ready, total = list(pipes), 0, Tally()
    while running:
        for pipe in cast(list[Connection], wait(running)):
            try:
                message = pipe.recv()
            except EOFError:
                raise ChildProcessError(
                    "a load process ended early; the machine may be out of memory"
                ) from None
            if isinstance(message, Progress):
                progress[pipe] = message
                if not report(Progress(*map(sum, zip(*progress.values(), strict=True)))):
                    with suppress(OSError):
                        pipe.send(STOP)
            elif isinstance(message, Tally):
                total += message
                running.remove(pipe)
            elif isinstance(message, OSError):
                raise message
            elif (ready := ready + 1) == len(pipes):
                wait_for_start()
                for each in pipes:
                    each.send(READY)
    return total


def _child(job: Job, parent: Connection) -> None:
    # The parent takes Ctrl-C, and ends us.
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def tell(message: object, *, await_reply: bool = False) -> bool:
        try:
            parent.send(message)
            if await_reply:
                parent.recv()
            # Unasked, the parent only ever says to stop.
            return not parent.poll()
        except (OSError, EOFError):
            # The parent was killed, and nobody should go on sending load for it.
            os._exit(1)

    try:
        tell(run_job(job, lambda: tell(READY, await_reply=True), tell))
    except OSError as error:
        tell(error)
