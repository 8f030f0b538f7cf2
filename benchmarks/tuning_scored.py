"""The comparison of `tuning` on a real log, iPinYou's advertiser 2997, scored by its logged clicks.

It needs BIDLAB_TEST_DATA. The seeds change only the methods' own draws.
"""

import os
from dataclasses import replace
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.tuning import MAIN, SEEDS, figures_of, medians, scores_of
from benchmarks.tuning_worlds import scored_world


def measure(scratch: Path) -> list[Figure]:
    world = scored_world(Path(os.environ["BIDLAB_TEST_DATA"], "ipinyou/scored/2997/test.theta.txt"))
    best = world.best_point()
    scores = medians(scratch, "scored", lambda seed: scores_of(replace(world, seed=seed), best, MAIN), SEEDS)
    top = Figure("the best point, on the days that score", world.true_clicks(best, world.later), "clicks")
    return [top, *figures_of(scores, {})]
