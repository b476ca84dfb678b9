"""A resumed fit is the fit it would have been, and trouble with its folder loses nothing."""

import json
import os
import shutil
import signal

import jax
import numpy as np
import pytest
from interrupted import StopsOften, assert_same, fit_in_pieces
from small_fit import X, Y, fit, healthy

import jaxbnn
from jaxbnn.core import devices
from jaxbnn.engine.checkpoint import Checkpoint
from jaxbnn.engine.snapshots import FORMAT
from jaxbnn.support import storage
from jaxbnn.support.stopping import Stopped


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".lock"}


def newest(folder, kind):
    return max(folder.glob(f"chains-{kind}-*"), key=lambda path: int(path.stem.split("-")[-1]))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    posterior, launches = fit_in_pieces(fit, folder)
    return folder, posterior, launches


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "run")


def test_a_fit_stopped_all_through_its_start_warm_up_and_sampling_is_unchanged(finished):
    folder, posterior, launches = finished
    assert launches > 12
    assert_same(posterior, healthy())
    assert len(list(folder.glob("*-state-*"))) == 4  # Two for the start, and two for the chains.
    record = json.loads((folder / "run.json").read_text())
    assert record["identity"]["prior"]["name"] == "mixture" and len(record["launches"]) > 12
    assert f"jax {jax.__version__}" in record["launches"][-1]["environment"]["libraries"]


def test_a_finished_fit_is_read_extended_and_shortened(folder):
    before = files(folder)
    assert_same(fit(checkpoint=str(folder)), healthy())
    np.testing.assert_array_equal(fit(X[::-1], Y[::-1], checkpoint=folder).theta, healthy().theta)
    assert files(folder) == before
    assert_same(fit(checkpoint=folder, draws=260), fit(draws=260))
    assert before.keys() - files(folder).keys() <= {name for name in before if "state" in name}
    assert_same(fit(checkpoint=folder), healthy())


def test_a_save_writes_no_draw_twice(folder):
    pieces = [storage.read(path, FORMAT, 2)[0] for path in folder.glob("chains-draws-*")]
    assert len(pieces) > 3 and sum(piece["draws.noise"].shape[1] for piece in pieces) == 200
    assert not any("draws" in name for name in storage.read(newest(folder, "state"), FORMAT, 2)[0])


def test_a_fit_resumes_on_fewer_devices_and_keeps_its_chains(tmp_path, monkeypatch):
    fit(checkpoint=tmp_path, chains=3, draws=100)
    monkeypatch.setattr(devices, "available_devices", lambda: jax.devices()[:1])
    found, expected = fit(checkpoint=tmp_path).theta, healthy().theta[:3]
    np.testing.assert_array_equal(found[:, :100], expected[:, :100])
    # XLA rounds differently for one device, and chaos amplifies that.
    np.testing.assert_allclose(found[:, 100], expected[:, 100], atol=1e-3)
    assert found.shape == expected.shape and abs(found[:, 100] - found[:, 99]).max() > 0.1


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"y": np.append(Y[:-1], 5)}, "the data differ"),
        ({"x": X[:, ::-1]}, "the data differ"),
        ({"seed": 1}, "seed is 0 there and 1 here"),
        ({"chains": 2}, "chains is 4 there and 2 here"),
        ({"prior": "gaussian"}, "prior is mixture there and gaussian here"),
        ({"sampler": jaxbnn.samplers.CoinSGHMC(thin=25)}, "sampler.thin is 50 there and 25"),
    ],
)
def test_another_fit_is_refused_with_the_reason(folder, change, reason):
    before = files(folder)
    with pytest.raises(ValueError, match=reason):
        fit(checkpoint=folder, **change)
    assert files(folder) == before


def test_a_live_writer_is_refused_and_what_a_dead_one_left_is_not_in_the_way(folder):
    with Checkpoint(folder).opened(), pytest.raises(ValueError, match="Another process"):
        fit(checkpoint=folder)
    (folder / "run.lock").write_text("12345")
    ours, theirs = folder / f".{'a' * 32}.partial", folder / ".notes.partial"
    ours.touch()
    theirs.touch()
    assert_same(fit(checkpoint=folder), healthy())
    assert theirs.exists() and not ours.exists()


@pytest.mark.parametrize("kind", ["state", "draws"])
@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-9], lambda data: data[:-1] + bytes([data[-1] ^ 1]), lambda data: b""],
    ids=["truncated", "one bit", "empty"],
)
def test_a_damaged_newest_file_costs_only_its_own_steps(folder, kind, damage):
    path = newest(folder, kind)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(RuntimeWarning, match=f"{path.name} is damaged.*checkpoint before it"):
        assert_same(fit(checkpoint=folder), healthy())
    storage.read(path, FORMAT, 2)


def test_a_damaged_only_checkpoint_starts_again(tmp_path):
    with pytest.raises(Stopped):
        fit(checkpoint=StopsOften(tmp_path))
    (tmp_path / "start-state-1.safetensors").write_text("foreign")
    with pytest.warns(RuntimeWarning, match="from the beginning"):
        assert_same(fit(checkpoint=tmp_path), healthy())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda run: (run / "chains-draws-1.safetensors").unlink(), "missing. No earlier state"),
        (lambda run: storage.write(newest(run, "state"), FORMAT, 99, {}, {}), "Upgrade jaxbnn"),
        (lambda run: storage.write(newest(run, "state"), FORMAT, 1, {}, {}), "another fit"),
        (lambda run: (run / "run.json").write_text("[1]"), "run.json is damaged"),
        (
            lambda run: (run / "run.json").write_text('{"format": "jaxbnn run", "version": 9}'),
            "Upgrade jaxbnn",
        ),
    ],
)
def test_what_cannot_be_resumed_is_named_and_left_alone(folder, spoil, message):
    spoil(folder)
    before = files(folder)
    with pytest.raises(ValueError, match=message):
        fit(checkpoint=folder)
    assert files(folder) == before


@pytest.mark.parametrize("writes", [1, 2], ids=["at the draws", "at the state"])
def test_a_full_disk_leaves_the_last_good_state(folder, monkeypatch, writes):
    room, before = iter(range(writes)), files(folder)

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*is kept"):
        patch.setattr(os, "fsync", fsync)
        fit(checkpoint=folder, draws=260)
    del before["run.json"]
    assert before.items() <= files(folder).items()
    assert_same(fit(checkpoint=folder, draws=260), fit(draws=260))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR2])
def test_a_signal_reaches_the_programs_handler_after_a_save(tmp_path, number):
    class Signalled(Checkpoint):
        def visit(self, states, trace):
            if trace.steps == 31 and not heard:
                signal.raise_signal(number)
            super().visit(states, trace)

    def handler(*_):
        state = max(tmp_path.glob("start-state-*"))
        heard.append(storage.read(state, FORMAT, 2)[1]["steps"])

    heard, earlier = [], signal.signal(number, handler)
    try:
        assert_same(fit(checkpoint=Signalled(tmp_path)), healthy())  # The handler lets it go on.
        assert signal.getsignal(number) is handler
    finally:
        signal.signal(number, earlier)
    assert heard == [31]


@pytest.mark.parametrize("checkpoint", [True, "", __file__])
def test_a_checkpoint_must_be_a_folder(checkpoint):
    with pytest.raises(ValueError, match="folder"):
        fit(checkpoint=checkpoint)
