"""Files written by earlier releases keep opening. Add files here; never rewrite one."""

import io
import json
import pickle
import re
import shutil
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import half_finished
import numpy as np
import pandas as pd
import pytest

import jaxbnn
from jaxbnn.cli import main
from jaxbnn.core.arrays import stored_as
from jaxbnn.engine import snapshots
from jaxbnn.study import smoother_store
from jaxbnn.study.store import CellStore

STORED = Path(__file__).parent / "stored"
LINEAR = {"prior": "gaussian", "network": jaxbnn.Network(2, depth=0)}
CHECKPOINTS = {
    "hybrid": {"prior": jaxbnn.priors.Hybrid(width=4, depth=2, corners=16)},
    "atoms": {"prior": "atoms", "sampler": jaxbnn.samplers.ReversibleJump(4, 14, 4, 1)},
    **{name: LINEAR | {"sampler": name} for name in ("coin_sghmc", "nuts", "mclmc")},
}


@pytest.mark.filterwarnings("ignore:.*rare or unseen")
@pytest.mark.parametrize("name", sorted(path.stem for path in STORED.glob("posterior-*.json")))
def test_a_stored_posterior_answers_as_it_did_when_saved(name):
    expected = json.loads((STORED / f"{name}.json").read_text())
    posterior = jaxbnn.load(STORED / f"{name}.safetensors")
    x = pd.DataFrame(expected["x"]) if "columns" in expected else expected["x"]
    assert posterior.predict(x) == pytest.approx(expected["mean"], rel=1e-5)
    rounding = 1e-5 * posterior.noise.mean()  # Bounds are found in float32, around f.
    assert posterior.interval(x, of="y")[1] == pytest.approx(expected["high"], 1e-5, rounding)
    assert posterior.sample_start(x)[0] == pytest.approx(expected["start"], rel=1e-5)
    assert list(posterior.theta.shape) == expected["theta_shape"]
    assert posterior.summary().rhat == pytest.approx(expected["rhat"], abs=0, nan_ok=True)
    if "inclusion" in expected:
        assert posterior.inclusion().tolist() == expected["inclusion"]
    assert posterior.settings["prior"]["name"] == name.split("-")[-1]


def test_version_2_holds_the_columns_and_the_training_rows():
    expected = json.loads((STORED / "posterior-2-gaussian.json").read_text())
    posterior = jaxbnn.load(STORED / "posterior-2-gaussian.safetensors")
    x, y = posterior.training_data()
    assert posterior.columns == expected["columns"]
    assert x["sold"][0] == pd.Timestamp("2020-01-20") and x["luck"].isna().sum() == 1
    assert y.sum() == pytest.approx(expected["y_sum"])


@pytest.mark.parametrize("name", ["gaussian", "hybrid", "atoms"])
def test_a_releases_pickle_opens_with_its_rows(name):
    posterior = pickle.loads((STORED / f"posterior-2-{name}.pickle").read_bytes())
    saved = jaxbnn.load(STORED / f"posterior-2-{name}.safetensors")
    x, y = saved.training_data()
    np.testing.assert_array_equal(posterior.sample(x), saved.sample(x))
    assert posterior.training_data()[0].equals(x) and posterior.training_data()[1].equals(y)
    assert posterior.summary().warnings == saved.summary().warnings


@pytest.mark.filterwarnings("ignore:Trying to unpickle")  # From another scikit-learn.
def test_a_releases_pickled_estimator_and_options_open():
    stored = pickle.loads((STORED / "estimator-2.pickle").read_bytes())
    assert stored["regressor"].predict(half_finished.X[:3]) == pytest.approx(
        stored["mean"], rel=1e-5
    )
    assert [own.__class__.__name__ for own in stored["options"]] == [
        text.partition("(")[0] for text in stored["reprs"]
    ]
    assert all(own == type(own)(**vars(own)) for own in stored["options"])


def test_a_releases_folder_predicts_reports_and_resumes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(STORED / "fit-folder", tmp_path / "copy"))
    expected = pd.read_csv("predictions.csv")

    def predictions():
        capsys.readouterr()
        assert main(["predict", "fit", "new.csv"]) == 0
        return pd.read_csv(io.StringIO(capsys.readouterr().out))

    pd.testing.assert_frame_equal(predictions(), expected)
    assert "Confidential" in Path("fit/report.html").read_text("utf-8")
    assert main(["report", "fit"]) == 0
    assert not re.search("Confidential|sales.csv", Path("fit/report.html").read_text("utf-8"))
    monkeypatch.delattr("jaxbnn.engine.chains.Chains.advance")
    options = "--dates month-first --prior atoms --chains 1 --draws 2 --warmup 40"
    assert main(f"fit sales.csv --target price --out fit {options}".split()) == 0
    pd.testing.assert_frame_equal(predictions(), expected)
    assert b"Confidential" not in Path("fit/posterior.safetensors").read_bytes()


def test_version_1_says_what_it_lacks_and_saves_again(tmp_path):
    jaxbnn.load(STORED / "posterior-1-mixture.safetensors").save(tmp_path / "again")
    with pytest.raises(ValueError, match="needs the training rows"):
        jaxbnn.load(tmp_path / "again").inclusion()


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_sweep_cell_is_read_whole(version, tmp_path):
    stored = STORED / f"sweep-cell-{version}.json"
    document = json.loads(stored.read_text())
    identity = document["identity"]
    truth = SimpleNamespace(name=identity["function"])
    cell = SimpleNamespace(**identity, identity=identity, truth=truth)
    store = CellStore(tmp_path)
    shutil.copy(stored, store.path(cell))
    assert asdict(store.load(cell)) == {"distances": []} | document["result"]


def checkpointed_fit(name, folder):
    x = np.column_stack([np.arange(16), np.arange(16) % 5])
    options = {"chains": 1, "warmup": 20, "draws": 2, "checkpoint": folder}
    return jaxbnn.fit(x, x[:, 0] % 3 + x[:, 1], **CHECKPOINTS[name], **options)


@pytest.mark.filterwarnings("ignore::jaxbnn.SamplingWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("name", CHECKPOINTS)
@pytest.mark.slow
def test_a_stored_checkpoint_gives_its_fit_without_a_step(name, tmp_path, monkeypatch):
    folder = shutil.copytree(STORED / "checkpoint-1" / name, tmp_path / name)
    monkeypatch.delattr("jaxbnn.engine.chains.Chains.advance")
    expected = json.loads((STORED / "checkpoint-1.json").read_text())[name]
    assert checkpointed_fit(name, folder).predict([[3, 1]]) == pytest.approx(expected, rel=1e-4)


@pytest.mark.filterwarnings("ignore::jaxbnn.SamplingWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("name", half_finished.FITS)
@pytest.mark.slow
def test_a_half_finished_checkpoint_keeps_its_draws_and_continues(name, tmp_path):
    folder = shutil.copytree(STORED / "half-finished-1" / name, tmp_path / name)
    kept = 2 * (folder / "chains-draws-1.safetensors").exists()
    expected = json.loads((STORED / "half-finished-1.json").read_text())[name]
    values = half_finished.fit(name, folder).sample(half_finished.inputs(name)[3:4])[0, :, 0]
    assert values[:kept] == pytest.approx(expected[:kept], rel=1e-4)
    assert values[kept:] == pytest.approx(expected[kept:], abs=2 * half_finished.Y.std())
    assert len(json.loads((folder / "run.json").read_text())["launches"]) == 2


def test_renaming_a_field_changes_no_stored_name():
    @stored_as("old_name tuned")
    class State(NamedTuple):
        new_name: float
        settings: dict

    names = snapshots._names({"state": State(1.0, {"L": (2.0, None, 3.0)})})
    assert names == ["state.old_name", "state.tuned.L.0", "state.tuned.L.2"]


def test_a_stored_error_of_the_smoother_is_read(tmp_path, monkeypatch):
    stored = shutil.copytree(STORED / "sweep-smoother-1", tmp_path / "smoother")
    document = json.loads(next(stored.iterdir()).read_text())
    monkeypatch.setattr(smoother_store, "SMOOTHER_VERSION", 1)
    monkeypatch.delattr(smoother_store, "smoother_error")
    truth = SimpleNamespace(fingerprint=document["identity"]["fingerprint"])
    cell = SimpleNamespace(truth=truth, n=32, seed=0)
    assert smoother_store.kept_smoother_error(tmp_path, cell) == document["error"]


def test_a_stored_failure_is_read(tmp_path):
    identity = json.loads((STORED / "sweep-cell-1.json").read_text())["identity"]
    cell = SimpleNamespace(**identity, identity=identity, truth=SimpleNamespace(name="blocks"))
    store = CellStore(tmp_path)
    shutil.copy(STORED / "sweep-failure-1.json", store.path(cell).with_suffix(".failed.json"))
    assert store.load_failure(cell) == "out of memory"
