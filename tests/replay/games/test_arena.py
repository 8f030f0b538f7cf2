from pathlib import Path

import polars as pl
import pytest

from exchange.openrtb.errors import InputError
from replay.games.runs import run_arena
from replay.games.settings import CLASSIC_PLAYERS, ArenaSettings

PLAYERS = """
import random
import numpy as np

class Fixed:
    price = 0.25
    def __init__(self, users, rounds):
        self.shape = users, rounds
    def bid(self, user_id):
        return self.price
    def notify(self, won, price, clicked):
        print("told", type(self).__name__, self.shape, won, price, clicked)

class High(Fixed):
    price = 0.75

class Spender(Fixed):
    price = 300

class Dice(Fixed):
    def bid(self, user_id):
        return self.price * random.random() + abs(np.random.normal()) / 3
    def notify(self, won, price, clicked):
        print("thinking")
        self.price = price / 2 + bool(clicked) / 4

class Nan(Fixed):
    price = float("nan")

class Broken(Fixed):
    def bid(self, user_id):
        return 1 / 0

class Mute:
    def bid(self, user_id):
        return 1
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "mine.py").write_text(PLAYERS)
    return lambda name: f"{tmp_path / 'mine.py'}:{name}"


@pytest.fixture
def play(tmp_path):
    def play(**settings):
        folder, summary = run_arena(ArenaSettings(**settings), str(tmp_path / "games"), lambda done: None)
        players = {player["name"]: player for player in summary["players"]}
        return players, pl.read_parquet(folder.path / "rounds")

    return play


def test_the_winner_pays_the_second_bid_and_alone_learns_of_the_click(play, own, capsys):
    players, rounds = play(players=(own("Fixed"), own("High")), users=3, rounds=40)
    clicks = rounds["clicked"].sum()
    assert 0 < clicks < 40
    assert players["High"]["balance"] == clicks - 40 * 0.25
    assert players["Fixed"]["balance"] == 0
    told = capsys.readouterr().err.splitlines()
    assert told[0::2] == ["told Fixed (3, 40) False 0.25 None"] * 40
    assert told[1::2] == [f"told High (3, 40) True 0.25 {clicked}" for clicked in rounds["clicked"]]


def test_ties_go_at_random(play, own):
    players, _ = play(players=(own("Fixed"),) * 2, rounds=1000)
    assert players["Fixed #2"]["wins"] == pytest.approx(500, abs=50)


def test_a_lone_bidder_pays_its_bid_and_the_game_ends_when_all_are_out(play, own):
    players, rounds = play(players=(own("Spender"),), rounds=100)
    assert rounds["price_micros"].to_list() == [300_000_000] * 4
    assert players["Spender"]["out_share"] == 1


def test_the_others_play_on_after_one_is_out(play, own):
    players, rounds = play(players=(own("Spender"), own("Spender"), own("High")), rounds=5000, users=50)
    assert players["Spender"]["out_share"] == players["Spender #2"]["out_share"] == 1
    assert rounds[-1].select("round", "winner", "price_micros").row(0) == (5000, "High", 750_000)


@pytest.mark.parametrize("users", [5, 100])
def test_bayes_wins_with_a_profit(play, users):
    players, _ = play(users=users, games=5)
    assert players["bayes"]["first_with_profit_share"] == 1


def test_a_game_of_a_series_can_be_played_again_by_its_seed(play):
    _, series = play(games=3, rounds=200, seed=10)
    _, single = play(rounds=200, seed=12)
    assert series.filter(game=2).drop("game").equals(single.drop("game"))
    assert not series.filter(game=1).drop("game").equals(single.drop("game"))


def test_the_classic_game_sweeps_epsilon(play):
    players, _ = play(players=CLASSIC_PLAYERS, rounds=10)
    assert list(players)[:3] == ["random", "epsilon-greedy:0", "epsilon-greedy:0.1"]
    assert list(players)[-2:] == ["epsilon-greedy:1", "ucb"]


@pytest.mark.parametrize(
    "cast", [("random", "epsilon-greedy", "ucb", "bayes"), ("Dice", "Dice", "ucb", "Spender", "Spender")]
)
def test_http_gives_the_same_rounds(play, own, cast):
    players = tuple(own(name) if name[0].isupper() else name for name in cast)
    local, local_rounds = play(players=players, rounds=400, games=2, seed=4)
    served, served_rounds = play(players=players, rounds=400, games=2, seed=4, http=True)
    assert served_rounds.equals(local_rounds)
    assert served == local


@pytest.mark.parametrize("http", [False, True])
@pytest.mark.parametrize(
    ("name", "message"),
    [("Nan", "Nan.bid returned nan"), ("Broken", r"mine.py, line \d+: ZeroDivision"), ("Mute", "no notify")],
)
def test_a_faulty_player_stops_the_game_with_its_reason(play, own, name, message, http):
    with pytest.raises(InputError, match=message):
        play(players=(own(name),), rounds=5, http=http)


def test_the_command_prints_only_json_and_its_curves_end_at_the_balances(bidlab, own):
    summary = bidlab.json(
        "arena", "--player", own("Dice"), "--player", "bayes", "--rounds", 333, "--games", 2
    )
    folder = bidlab.folder / Path(summary["folder"])
    last = pl.read_parquet(folder / "records").filter(round=333)
    for player in summary["players"]:
        assert last.filter(player=player["name"])["balance"].mean() == pytest.approx(player["balance"])
    assert (folder / "report.html").exists()


@pytest.mark.parametrize(
    "flags", [("--users", 0), ("--epsilon", "nan"), ("--player", "epsilon-greedy:2"), ("--player", "no.py:A")]
)
def test_wrong_flags_are_named(bidlab, flags):
    assert flags[0] in bidlab.refusal("arena", *flags)
    assert not (bidlab.folder / "runs").exists()
