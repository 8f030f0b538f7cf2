import os
import shutil
import subprocess
import sys

import pytest

from exchange.openrtb.errors import InputError
from replay.logs import log as log_module
from replay.logs.log import open_log
from tests.replay.logs.rows import raw, totals, write


@pytest.fixture
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("BIDLAB_CACHE", str(tmp_path / "cache"))
    return lambda: sorted((tmp_path / "cache/logs").iterdir())


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "logs/imp.20130606.txt", *[raw(bidid=f"{number:03}") for number in range(400)])


def test_a_log_is_parsed_once_for_all_advertisers(entries, source, monkeypatch):
    open_log([source])
    monkeypatch.delattr(log_module, "parse_into")
    assert totals(open_log([source.parent], advertiser="1001")) == (400, 0, 28_000)


def test_an_edit_that_keeps_size_and_time_is_seen(entries, source):
    open_log([source])
    before = source.stat()
    lines = source.read_bytes().splitlines(keepends=True)
    lines[200] = lines[200].replace(b"\t70\t", b"\t71\t")
    source.write_bytes(b"".join(lines))
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert totals(open_log([source])) == (400, 0, 28_001)


def test_a_new_click_file_or_column_map_is_seen(entries, source, tmp_path):
    open_log([source])
    write(source.with_name("clk.20130607.txt"), raw(bidid="007", logtype="2"))
    assert totals(open_log([source]))[1] == 1
    own = write(tmp_path / "own.tsv", ["a", "b", "clicked"], ["1", "2", "0"])
    assert [totals(open_log([own], columns={"price": name}))[2] for name in "ab"] == [1, 2]


@pytest.mark.parametrize("victim", ["*.parquet", "index.json"])
def test_a_damaged_entry_is_rebuilt(entries, source, victim):
    open_log([source])
    path = next(entries()[0].glob(victim))
    path.write_bytes(path.read_bytes()[:40])
    log = open_log([source])
    assert len(log.day(log.days[0])) == 400


def test_an_open_log_survives_a_cleared_cache_but_never_mixes_versions(entries, source):
    log = open_log([source])
    shutil.rmtree(entries()[0])
    assert len(log.day(log.days[0])) == 400
    shutil.rmtree(entries()[0])
    write(source, raw())
    with pytest.raises(InputError, match="changed while in use"):
        log.day(log.days[0])
    assert entries() == []


def test_the_least_recently_used_entry_goes_first(entries, tmp_path, monkeypatch):
    paths = [write(tmp_path / f"{name}.txt", raw()) for name in "abc"]
    first, _ = (open_log([path]) for path in paths[:2])
    size = sum(file.stat().st_size for file in entries()[0].iterdir())
    for entry in entries():
        os.utime(entry, (0, entry.name != first.digest))
    foreign = write(tmp_path / "cache/logs/mine/notes.txt", ["x" * 3 * size])
    monkeypatch.setenv("BIDLAB_CACHE_GB", str(2.5 * size / 1e9))
    kept = {open_log([path]).digest for path in (paths[0], paths[2])}
    assert {entry.name for entry in entries()} == {*kept, foreign.parent.name}


def test_a_cache_folder_that_cannot_be_made(source, monkeypatch, caplog):
    monkeypatch.setenv("BIDLAB_CACHE", str(source / "under a file"))
    log = open_log([source])
    assert len(log.day(log.days[0])) == 400
    assert "Could not cache" in caplog.text


def test_a_full_cache_leaves_no_half_entry(entries, source, tmp_path, monkeypatch):
    parse_into = log_module.parse_into

    def onto_a_full_disk(folder, files):
        if folder.is_relative_to(tmp_path):
            (folder / "2013-06-06.0.parquet").symlink_to("/dev/full")
        return parse_into(folder, files)

    if sys.platform != "linux":
        pytest.skip("needs /dev/full")
    monkeypatch.setattr(log_module, "parse_into", onto_a_full_disk)
    log = open_log([source])
    assert (len(log.day(log.days[0])), entries()) == (400, [])


def test_processes_that_race_all_get_the_log(entries, synthetic_log, bidlab):
    argv = bidlab.argv("data", "inspect", synthetic_log, "--json")
    racers = [subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) for _ in range(3)]
    ((output, notes),) = {racer.communicate(timeout=120) for racer in racers}
    assert (b'"rows":60000' in output, notes, len(entries())) == (True, b"", 1)
