"""Runs the jobs of a load test, in processes of their own if there are several, and adds up the results."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from typing import cast

from exchange.load.job import Job, Progress, run_job
from exchange.load.tally import Tally

READY = "ready"


def run_jobs(jobs: Sequence[Job], report: Callable[[Progress], None], start_at: float = 0.0) -> Tally:
    """After their warm-up all jobs start together, at the epoch time `start_at` if that is later."""
    if len(jobs) == 1:
        return run_job(jobs[0], lambda: _sleep_until(start_at), report)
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
        return _gather([ours for ours, _ in pipes], report, start_at)
    finally:
        for child in children:
            if child.pid:
                child.kill()
                child.join()


def _gather(pipes: list[Connection], report: Callable[[Progress], None], start_at: float) -> Tally:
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
                report(Progress(*map(sum, zip(*progress.values(), strict=True))))
            elif isinstance(message, Tally):
                total += message
                running.remove(pipe)
            elif isinstance(message, OSError):
                raise message
            elif (ready := ready + 1) == len(pipes):
                _sleep_until(start_at)
                for each in pipes:
                    each.send(READY)
    return total


def _child(job: Job, parent: Connection) -> None:
    # The parent takes Ctrl-C, and ends us.
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def tell(message: object, *, await_reply: bool = False) -> None:
        try:
            parent.send(message)
            if await_reply:
                parent.recv()
        except (OSError, EOFError):
            # The parent was killed, and nobody should go on sending load for it.
            os._exit(1)

    try:
        tell(run_job(job, lambda: tell(READY, await_reply=True), tell))
    except OSError as error:
        tell(error)


def _sleep_until(epoch_seconds: float) -> None:
    time.sleep(max(0, epoch_seconds - time.time()))
