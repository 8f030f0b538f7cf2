import json
from zlib import crc32

import numpy as np
import pytest

from bidder.ctr.batch import predict
from bidder.ctr.model import Model
from exchange.openrtb.errors import InputError


def test_a_saved_model_predicts_the_same(fitted, days, tmp_path):
    fitted.model.save(tmp_path / "model")
    loaded, table = Model.load(tmp_path / "model"), days[2].head(2000)
    assert np.array_equal(predict(loaded, table), predict(fitted.model, table))
    assert (loaded.avg_ctr, loaded.synthetic) == (fitted.model.avg_ctr, True)
    assert [file.name for file in tmp_path.iterdir()] == ["model"]


def test_a_changed_byte_or_a_cut_is_refused(fitted):
    data = fitted.model.to_bytes()
    for place in [*range(24), *np.random.default_rng(0).integers(len(data), size=40)]:
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 0x81]) + data[place + 1 :]):
            with pytest.raises(InputError):
                Model.from_bytes(damaged)


def test_other_files_and_versions_are_named(fitted, tmp_path):
    with pytest.raises(InputError, match="format '2'"):
        Model.from_bytes(fitted.model.to_bytes().replace(b"pctr 1", b"pctr 2", 1))
    with pytest.raises(InputError, match="not a bidlab pCTR model"):
        Model.from_bytes(b"\x80\x04\x95")
    with pytest.raises(InputError, match="absent"):
        Model.load(tmp_path / "absent")


@pytest.mark.parametrize(
    "change",
    [
        {"avg_ctr": 0},
        {"base_log_odds": 1e300},
        {"codes": {}},
        {"ranked_tags": ["1"]},
        {"trees": [{"splits": [], "leaves": []}]},
        {"trees": [{"splits": [], "leaves": [1e30]}]},
        {"trees": [{"splits": [[0, 0, 0, 2]], "leaves": [0, 0]}]},
        {"trees": [{"splits": [[0, 0, -1, 1]], "leaves": [0, 0]}]},
        {"trees": [{"splits": [[999, 0, 0, 1]], "leaves": [0, 0]}]},
        {"trees": [{"splits": [[0, 0, 0, 1]] * 16, "leaves": [0] * 17}]},
        {"trees": [{"splits": [], "leaves": [0]}] * 301},
    ],
)
def test_wrong_content_is_refused_even_with_a_right_checksum(fitted, change):
    body = json.dumps(json.loads(fitted.model.to_bytes().partition(b"\n")[2]) | change).encode()
    with pytest.raises(InputError, match=r"is damaged: (?!it does not match)"):
        Model.from_bytes(b"bidlab-pctr 1 %08x\n%b" % (crc32(body), body))
