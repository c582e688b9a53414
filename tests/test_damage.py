"""A damaged input gives the clean result or a `MimoError`, and never another exception."""

import contextlib
import io
import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from mimo_jax.config.schema import flatten, nested
from mimo_jax.data import folder
from mimo_jax.errors import MimoError
from mimo_jax.evaluation import saved
from mimo_jax.evaluation.trained import Trained
from mimo_jax.store.folder import RunFolder
from mimo_jax.study import pooling
from tests.support import ROOT

many = settings(max_examples=150)
JUNK = st.sampled_from([b'"', b"\0", b"\xff", b"\n", b"\r", b",", b";", b"NA", b"-", b"%", b"e9"])
ODD_VALUES = st.sampled_from([None, "x", [], {}, [None], {"a": 1}, ...])  # The last: removed.


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("damage")


def damaged(draw, content):
    """Cut short, or with a stretch zeroed or lost, or with junk put in."""
    at, length = draw(st.integers(0, len(content) - 1)), draw(st.integers(1, 50))
    rest = content[at + length :]
    return content[:at] + draw(
        st.sampled_from([b"", bytes(length) + rest, rest, draw(JUNK) + content[at:]])
    )


@many
@given(st.data(), st.sampled_from([np.savez, np.savez_compressed]))
def test_an_npz(scratch, data, save):
    save(file := io.BytesIO(), logits=np.log([[0.9, 0.1], [0.8, 0.2]]), labels=[0, 1])
    (path := scratch / "p.npz").write_bytes(damaged(data.draw, file.getvalue()))
    with contextlib.suppress(MimoError):
        assert saved.score_file(path)["nll"] == pytest.approx(-np.log(0.18) / 2)


@many
@given(
    st.data(),
    st.sampled_from(
        ["label,p_a,p_b\na,0.75,0.25\n", "true_label,pred_label,confidence\na,a,0.75\n"]
    ),
)
def test_a_table_of_predictions(scratch, data, text):
    """Text has no checksum, so a lost digit or row gives another table. Its scores must be sane."""
    (path := scratch / "p.csv").write_bytes(damaged(data.draw, (text + text.split()[1]).encode()))
    with contextlib.suppress(MimoError):
        scores = saved.score_file(path)
        assert scores["count"] <= 2 and 0 <= scores["ece"] <= 1


@many
@given(st.data())
def test_a_table_of_results(scratch, data):
    content = (ROOT / "tests/formats/study_format_1/results.csv").read_bytes()
    (path := scratch / "r.csv").write_bytes(damaged(data.draw, content))
    with contextlib.suppress(MimoError):
        assert all(0 <= result.scores.get("ece", 0) <= 1 for result in pooling.join([path]))


@many
@given(
    st.lists(st.lists(st.sampled_from(["train", "test", "val", "a", "b", ".x"]), max_size=3)),
    st.data(),
)
def test_a_folders_layout(scratch, places, data):
    """Whatever else is in the folder, an image's class is the name of a folder above it."""
    shutil.rmtree(root := scratch / "photos", ignore_errors=True)
    places = [["train", "a"], ["train", "b"], ["test", "a"]][
        : data.draw(st.integers(0, 3))
    ] + places
    root.mkdir()
    for number, names in enumerate(places):
        (path := root.joinpath(*names, f"{number}.png")).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), number).save(path)
        if data.draw(st.integers(0, 9)) == 9:
            path.write_bytes(path.read_bytes()[:40])
    with contextlib.suppress(MimoError):
        dataset = folder.load(root, 8)
        for split in filter(None, (dataset.train, dataset.val, dataset.test)):
            for image, label in zip(*split, strict=True):
                assert dataset.classes[label] in places[image[0, 0, 0]][:2]


@pytest.fixture(scope="module")
def stored(scratch):
    """A run's folder, and what it is when it is whole."""
    path = shutil.copytree(ROOT / "tests/formats/run_format_1", scratch / "run")
    return path, Trained(RunFolder(path))


@settings(max_examples=60)
@given(st.data(), st.sampled_from(["config.json", "run.json"]), st.booleans())
def test_a_runs_config_and_record(stored, data, name, in_its_bytes):
    path, clean = stored
    content = (path / name).read_bytes()
    values = flatten(json.loads(content))
    values[data.draw(st.sampled_from(sorted(values)))] = data.draw(ODD_VALUES)
    altered = json.dumps(nested({key: value for key, value in values.items() if value is not ...}))
    (path / name).write_bytes(damaged(data.draw, content) if in_its_bytes else altered.encode())
    try:
        with contextlib.suppress(MimoError):
            run = Trained(RunFolder(path))
            assert run.step == 30 and run.spec.trunk == clean.spec.trunk
            assert in_its_bytes or run.predictor.network == clean.predictor.network
    finally:
        (path / name).write_bytes(content)
