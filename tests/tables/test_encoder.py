"""New rows are encoded exactly as the fitted ones were."""

import json
import pickle

import numpy as np
import pytest

from fitproof.errors import InputError
from fitproof.tables import Encoder, model_data, read_table

RICH = "y ~ poly(x, 3)*b + bs(z, df=4) + a:scale(log(x)) + C(k) + offset(center(z))"


def encode(encoder, data):
    return encoder.encode(read_table(data))


def test_saved_encoder_gives_the_same_bits(frame):
    data = model_data(RICH, read_table(frame))
    restored = Encoder.from_dict(json.loads(json.dumps(data.encoder.to_dict())))
    for encoder in (data.encoder, restored, pickle.loads(pickle.dumps(data.encoder))):
        for rows in (slice(None), slice(7, 8), slice(0, 0)):
            encoded = encode(encoder, frame.drop(columns="y")[rows])
            np.testing.assert_array_equal(encoded.matrix.dense(), data.X[rows])
            np.testing.assert_array_equal(encoded.offset, data.offset[rows])


def test_incomplete_rows_are_marked(frame):
    encoder = model_data("y ~ x + b + offset(x)", read_table(frame)).encoder
    encoded = encode(encoder, {"x": [1, None, 3], "b": ["yes", "no", None]})
    np.testing.assert_array_equal(encoded.matrix.dense(), [[1, 1]])
    np.testing.assert_array_equal(encoded.offset, [1])
    assert encoded.complete.tolist() == [True, False, False]
    assert encode(encoder, {"x": ["NA"], "b": ["no"]}).complete.tolist() == [False]


@pytest.mark.parametrize("fitted", [[1, 2, 3], [1.0, 2.0, 3.0], ["01", "02", "03"]])
@pytest.mark.parametrize("new", [[3, 1], [3.0, 1.0], ["03", "01"], ["3", "1"]])
def test_levels_match_across_types(fitted, new):
    encoder = model_data("y ~ C(g)", read_table({"y": [1, 2, 4], "g": fitted})).encoder
    assert encode(encoder, {"g": new}).matrix.dense().tolist() == [[0, 1], [0, 0]]


def test_number_that_matches_two_levels_is_refused():
    encoder = model_data("y ~ g", read_table({"y": [1, 2], "g": ["01", "1"]})).encoder
    assert encode(encoder, {"g": ["1", "01"]}).matrix.dense().tolist() == [[1], [0]]
    with pytest.raises(InputError, match="'01', '1'"):
        encode(encoder, {"g": [1]})


@pytest.mark.parametrize(
    ("change", "message"),
    [({"a": "west"}, "'a' has 'west' in row 0"), ({"x": "tall"}, "'tall'")],
)
def test_bad_new_rows_are_refused(frame, change, message):
    encoder = model_data(RICH, read_table(frame)).encoder
    with pytest.raises(InputError, match=message):
        encode(encoder, frame.assign(**change))


def test_keep_gives_the_same_columns_from_fewer_variables(frame):
    data = model_data("y ~ 0 + a + b + scale(x) + k + offset(z)", read_table(frame))
    kept = Encoder.from_dict(data.encoder.keep(["scale(x)", "b"]).to_dict())
    assert kept.variables == ("b", "x", "z")
    np.testing.assert_array_equal(
        encode(kept, frame[["b", "x", "z"]]).matrix.dense(), data.X[:, 3:5]
    )
    assert encode(kept.keep([]), frame[["z"]]).matrix.dense().shape == (60, 0)
    with pytest.raises(InputError, match="no term 'k'"):
        kept.keep(["k"])


def test_loading_runs_the_allow_list(frame):
    saved = json.dumps(model_data("y ~ log(x)", read_table(frame)).encoder.to_dict())
    with pytest.raises(InputError, match="'exec' is not allowed"):
        Encoder.from_dict(json.loads(saved.replace("log(x)", "exec(x)")))


def damaged_copies(value):
    """Copies of a JSON value, each with one part removed or replaced."""
    yield from (junk for junk in (None, "junk", [], {}) if junk != value)
    if isinstance(value, dict):
        for key, part in value.items():
            yield {other: value[other] for other in value if other != key}
            yield from (value | {key: damaged} for damaged in damaged_copies(part))
    elif isinstance(value, list):
        for place, part in enumerate(value):
            yield value[:place] + value[place + 1 :]
            yield from ([*value[:place], bad, *value[place + 1 :]] for bad in damaged_copies(part))


def test_any_damage_is_refused(frame):
    saved = model_data("y ~ poly(x, 2) + b:scale(x) + bs(z)", read_table(frame)).encoder.to_dict()
    # A model of an earlier format has no measures, and any word may be a unit.
    measures = saved.pop("measures")
    sound = measures["columns"]["x"]
    faults = [{"unit": 5}, {"century": "then"}, {"date_order": "dym"}, {"is_serial": 0}, {"a": 1}]
    columns = [{"x": None}, {"x": {}}, {"unknown": sound}, *({"x": sound | f} for f in faults)]
    wrong = [None, [], {}, measures | {"missing": [9]}, measures | {"missing": "NA"}]
    wrong += [measures | {"columns": each} for each in columns]
    for damaged in [*damaged_copies(saved), *(saved | {"measures": each} for each in wrong)]:
        with pytest.raises(InputError, match="damaged"):
            Encoder.from_dict(damaged)
