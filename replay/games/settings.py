"""The settings of both games, and their limits."""

from typing import Annotated

from msgspec import Meta, Struct

from bidder.bandits.policies import UCB_WEIGHT
from bidder.plan import CreativePolicy

POLICIES: tuple[CreativePolicy, ...] = ("ab", "ucb1", "thompson", "gp")
MAX_PLAYERS = 32
MAX_ARMS = 32
# A Gaussian process takes cubic time in its observations.
MAX_GP_BATCHES = 200
GP_BATCH = 1000
DEFAULT_GP_SEEDS = 3

Seed = Annotated[int, Meta(ge=0, lt=2**31)]
Probability = Annotated[float, Meta(ge=0, le=1)]
Repeats = Annotated[int, Meta(ge=1, le=1000)]
Steps = Annotated[int, Meta(ge=1, le=10_000_000)]


class ArenaSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    players: tuple[str, ...] = ("random", "epsilon-greedy", "ucb", "bayes")
    users: Annotated[int, Meta(ge=1, le=100_000)] = 5
    rounds: Steps = 10_000
    games: Repeats = 1
    epsilon: Probability = 0.1
    seed: Seed = 0
    http: bool = False


CLASSIC_PLAYERS = ("random", "epsilon-greedy:sweep", "ucb")


class BanditSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    ctr: Annotated[tuple[Probability, ...], Meta(min_length=2, max_length=MAX_ARMS)] = (0.1, 0.2, 0.3)
    # The CTRs at the last pull. They move there in a straight line.
    drift_to: tuple[Probability, ...] | None = None
    spread: Probability = 0.01
    policy: tuple[CreativePolicy, ...] = POLICIES
    pulls: Steps = 20_000
    seeds: Repeats = 20
    gp_seeds: Annotated[int, Meta(ge=1, le=100)] | None = None
    batch: Steps = GP_BATCH
    ucb_weight: Annotated[float, Meta(ge=0, le=100)] = UCB_WEIGHT
    seed: Seed = 0

    def __post_init__(self) -> None:
        if self.drift_to is not None and len(self.drift_to) != len(self.ctr):
            raise ValueError(
                f"--drift-to has {len(self.drift_to)} CTRs; give one for each of the {len(self.ctr)} arms"
            )
        if len(set(self.policy)) < len(self.policy):
            raise ValueError("--policy names a policy twice; name each once")
        if "gp" in self.policy and self.pulls > self.batch * MAX_GP_BATCHES:
            raise ValueError(
                f"gp plays at most {MAX_GP_BATCHES} batches; pass --batch {-(-self.pulls // MAX_GP_BATCHES)} "
                "or more, or leave gp out with --policy"
            )

    def seeds_of(self, policy: str) -> int:
        return (self.gp_seeds or min(self.seeds, DEFAULT_GP_SEEDS)) if policy == "gp" else self.seeds
