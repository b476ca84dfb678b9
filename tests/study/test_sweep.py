"""The sweep command, over a stand-in for ``fit`` whose errors are known."""

import json
import os
import shutil
import sys
import warnings
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import jaxbnn
from jaxbnn.cli import main
from jaxbnn.study.protocol import simulate
from jaxbnn.study.smoother import smoother_error
from jaxbnn.study.truth import load_truth
from jaxbnn.support.storage import locked

EXPONENT = 0.4


class StandIn:
    """Returns heavisine shifted up and down by ``n ** -EXPONENT``, and records its calls."""

    def __init__(self):
        self.truth = load_truth("heavisine")
        self.calls = []
        self.raises = {}

    def __call__(self, x, y, **options):
        self.calls.append(SimpleNamespace(n=len(x), x=x, y=y, **options))
        if error := self.raises.get((len(x), options["seed"])):
            raise error
        warnings.warn("The chains ran hot.", jaxbnn.SamplingWarning, stacklevel=2)
        shifts = len(x) ** -EXPONENT * np.array([[[1], [-1]]])
        summary = SimpleNamespace(
            rhat=1.01, ess=300.0, warnings=("The chains ran hot.",), statistics={"turnover": 0.125}
        )
        return SimpleNamespace(
            sample=lambda x: self.truth(x) + shifts,
            predict=self.truth,
            sample_start=lambda x: self.truth(x)[None] + 1,
            summary=lambda: summary,
        )

    def take_calls(self):
        calls, self.calls = self.calls, []
        return [(call.n, call.seed) for call in calls]


@pytest.fixture(autouse=True)
def fit(monkeypatch, tmp_path):
    stand_in = StandIn()
    monkeypatch.setattr(jaxbnn, "fit", stand_in)
    # Drawing is the slow part, and has its own tests.
    monkeypatch.setattr("jaxbnn.study.figures.rate_figure", lambda *_: "")
    monkeypatch.setattr("jaxbnn.study.figures.fit_figure", lambda *_: "")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    return stand_in


def sweep(options=""):
    common = "sweep --functions heavisine --priors mixture --n 32 64 --seeds 2 --out out"
    return main([*common.split(), *options.split()])


def cell_files():
    return {path: path.read_bytes() for path in sorted(Path("out/cells").iterdir())}


@pytest.mark.filterwarnings("error::jaxbnn.SamplingWarning")
def test_a_sweep_recovers_the_exponent_and_writes_its_outputs(capsys):
    assert sweep() == 0
    results, slopes = pd.read_csv("out/results.csv"), pd.read_csv("out/slopes.csv")
    assert ",".join(results) == (
        "function,prior,sampler,n,seed,draw_error,mean_error,population_error,start_error,"
        "coverage,rhat,ess,seconds"
    )
    assert ",".join(slopes) == "function,prior,sampler,exponent,low,high,fits,not_mixed"
    assert results[["n", "seed"]].to_numpy().tolist() == [[32, 0], [32, 1], [64, 0], [64, 1]]
    np.testing.assert_allclose(results["draw_error"], results["n"] ** -EXPONENT)
    assert list(slopes.iloc[0]) == [
        "heavisine",
        "mixture",
        "coin_sghmc",
        *[pytest.approx(EXPONENT)] * 3,
        4,
        0,
    ]

    out, err = capsys.readouterr()
    assert "0.400 [0.400, 0.400] 0.333 0.250 interval unreliable" in " ".join(out.split())
    assert out.endswith(f"Report: {Path('out/report.html').resolve()}\n")
    assert "[4/4]" in err and " left" in err and "\x1b" not in err
    report = Path("out/report.html").read_text("utf-8")
    assert "The chains ran hot." in report and "0.125" in report


def test_methods_see_the_same_data_and_share_compilations(fit):
    sweep("--priors mixture gaussian --samplers auto coin_sghmc --chains 2 --draws 7 --warmup 300")
    assert len(fit.calls) == 8, "auto and coin_sghmc are one sampler"
    assert len(list(groupby(fit.calls, lambda call: (call.n, call.prior)))) == 4
    assert {(c.noise, c.chains, c.draws, c.warmup) for c in fit.calls} == {(0.2, 2, 7, 300)}
    data = {(call.n, call.seed, call.x.tobytes(), call.y.tobytes()) for call in fit.calls}
    assert len(data) == len({y for *_, y in data}) == 4


def test_the_smoother_sees_each_data_set_once_unless_its_file_is_damaged(fit, monkeypatch):
    seen = []
    monkeypatch.setattr(
        "jaxbnn.study.smoother_store.smoother_error",
        lambda data: seen.append(data.y.tobytes()) or smoother_error(data),
    )
    sweep("--priors mixture gaussian")
    assert sorted(seen) == sorted({call.y.tobytes() for call in fit.calls})
    first, second, *_ = Path("out/smoother").iterdir()
    first.write_bytes(second.read_bytes())
    second.write_text("[]")
    assert sweep() == 0 and len(seen) == 4 + 2
    table = pd.read_csv("out/smoother.csv")
    expected = [smoother_error(simulate(*row[:3])) for row in table.itertuples(index=False)]
    assert len(table) == 4 and list(table["error"]) == pytest.approx(expected)


def test_a_newer_file_of_the_smoother_is_kept(capsys):
    sweep()
    (path := next(Path("out/smoother").iterdir())).write_text('{"version": 2}')
    assert sweep() == 2 and "Upgrade jaxbnn" in capsys.readouterr().err
    assert path.read_text() == '{"version": 2}'


def test_a_rerun_fits_only_the_new_cells(fit):
    sweep()
    fit.take_calls()
    outputs = {path: path.read_bytes() for path in Path("out").glob("*.*")}
    sweep()
    assert fit.take_calls() == []
    assert {path: path.read_bytes() for path in Path("out").glob("*.*")} == outputs
    sweep("--seeds 3 --n 128 64 64")
    assert fit.take_calls() == [(64, 2), (128, 0), (128, 1), (128, 2)]
    assert len(pd.read_csv("out/results.csv")) == 6


@pytest.mark.parametrize("change", ["--draws 9", "--chains 3", "--warmup 777", "--samplers sgld"])
def test_cells_with_other_settings_are_neither_used_nor_lost(fit, change):
    sweep()
    fit.take_calls()
    before = cell_files()
    sweep(change)
    assert len(fit.take_calls()) == len(pd.read_csv("out/results.csv")) == 4
    assert before.items() < cell_files().items()


@pytest.mark.parametrize("name", ["results.csv", "slopes.csv", "smoother.csv", "report.html"])
@pytest.mark.parametrize("was_written", [False, True])
def test_a_users_own_or_edited_file_is_not_replaced(fit, capsys, name, was_written):
    sweep() if was_written else Path("out").mkdir()
    fit.take_calls()
    with (path := Path("out", name)).open("a") as file:
        file.write("mine")
    assert sweep("--seeds 3") == 2 and f"{name} is not jaxbnn's own" in capsys.readouterr().err
    assert path.read_text().endswith("mine") and fit.take_calls() == []


def test_a_releases_cells_report_again_but_share_no_slope_with_new_ones(fit, capsys):
    stored = Path(__file__).parents[1] / "stored/sweep-folder"
    shutil.copytree(stored, "out")
    before = cell_files()
    options = "--functions blocks --priors atoms --seeds 1 --chains 1 --draws 8 --warmup 40"
    assert sweep(options) == 0 and fit.take_calls() == []
    found, expected = (pd.read_csv(folder / "slopes.csv") for folder in (Path("out"), stored))
    # Processors round differently.
    pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=1e-12)
    assert list(pd.read_csv("out/smoother.csv")["n"]) == [32, 64]
    assert "fitted by jaxbnn 0.1.0" in Path("out/report.html").read_text("utf-8")
    assert sweep(f"{options} --n 32 64 128") == 0
    assert fit.take_calls() == [(32, 0), (64, 0), (128, 0)]
    assert before.items() < cell_files().items()


def test_editing_an_own_function_invalidates_its_cells(fit, monkeypatch, capsys):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    fits = []
    for body in ("x**2", "x * x  # the same values", "x**2 + (abs(x - 0.3) < 1e-4)"):
        Path("own_shapes.py").write_text(f"def f(x):\n    return {body}\n")
        assert sweep("--functions own_shapes:f") == 0
        del sys.modules["own_shapes"]
        fits.append(len(fit.take_calls()))
    assert fits == [4, 0, 4]
    assert "0.333" not in capsys.readouterr().out


@pytest.mark.parametrize(
    "damage",
    [
        lambda text, other: text[:200],
        lambda text, other: b"\xff\x00\x80",
        lambda text, other: b"[]",
        lambda text, other: text.replace(b'"ess": 300.0', b'"ess": 900.0'),
        lambda text, other: other,
    ],
    ids=["truncated", "binary", "foreign", "altered", "another cell"],
)
def test_a_damaged_cell_is_computed_again(fit, capsys, damage):
    sweep()
    fit.take_calls()
    (path, text), (_, other), *_ = cell_files().items()
    path.write_bytes(damage(text, other))
    assert sweep() == 0
    assert fit.take_calls() == [(32, 0)]
    assert path.name in capsys.readouterr().err


def test_a_newer_format_stops_the_sweep_and_is_kept(fit, capsys):
    sweep()
    fit.take_calls()
    next(iter(cell_files())).write_text(json.dumps({"format": 3}))
    before = cell_files()
    assert sweep("--seeds 3") == 2
    assert "upgrade jaxbnn" in capsys.readouterr().err
    assert fit.take_calls() == [] and cell_files() == before


@pytest.mark.parametrize(
    ("sampler", "note", "has_coverage"),
    [("map", "point estimate", False), ("svi", "approximate posterior", True)],
)
def test_other_estimators_are_marked(sampler, note, has_coverage, capsys):
    assert sweep(f"--samplers {sampler}") == 0
    assert note in capsys.readouterr().out and note in Path("out/report.html").read_text("utf-8")
    assert pd.read_csv("out/results.csv")["coverage"].notna().all() == has_coverage


def test_the_papers_sizes_reach_the_fit_and_have_cells_of_their_own(fit):
    sweep()
    assert sweep("--paper-sizes 1 inf") == 0
    assert len(fit.calls) == 8
    assert (list(fit.calls[-1].paper_sizes), fit.calls[-1].standardize) == ([1, np.inf], False)


@pytest.mark.parametrize(("name", "d"), [("dense_s1_d2", 2), ("anisotropic_s1_d10", 10)])
def test_a_function_of_several_inputs_is_swept_beside_one_of_one(fit, name, d):
    line, other = fit.truth, load_truth(name)
    fit.truth = lambda x: line(x) if x.ndim == 1 else other(x)
    assert sweep(f"--functions heavisine {name} --priors atoms --seeds 1") == 0
    assert {call.x.shape for call in fit.calls} == {(32,), (64,), (32, d), (64, d)}
    assert list(pd.read_csv("out/slopes.csv")["exponent"]) == pytest.approx([EXPONENT] * 2)
    assert f"reversible_jump, {d} inputs" in Path("out/report.html").read_text("utf-8")


def test_a_failed_cell_is_listed_left_out_and_retried(fit, capsys):
    fit.raises[32, 1] = jaxbnn.SamplingError("every chain diverged")
    assert sweep() == 1
    listing = "heavisine, mixture / coin_sghmc, n = 32, seed 1: every chain diverged"
    assert listing in capsys.readouterr().out
    assert listing in Path("out/report.html").read_text("utf-8")
    assert list(pd.read_csv("out/results.csv")["draw_error"].isna()) == [False, True, False, False]
    assert pd.read_csv("out/slopes.csv")["exponent"][0] == pytest.approx(EXPONENT)

    fit.take_calls()
    fit.raises.clear()
    assert sweep() == 0
    assert fit.take_calls() == [(32, 1)]


def test_an_interrupted_sweep_keeps_its_finished_cells(fit, capsys):
    fit.raises[64, 0] = KeyboardInterrupt()
    assert sweep() == 130
    assert "Finished cells are kept" in capsys.readouterr().err
    fit.take_calls()
    fit.raises.clear()
    sweep()
    assert fit.take_calls() == [(64, 0), (64, 1)]


@pytest.mark.parametrize("shards", [["0/3", "1/3", "2/3"], ["3/3", "1/3", "2/3"]])
def test_shards_fit_each_cell_once_and_the_last_writes_the_serial_report(fit, capsys, shards):
    fit.raises[32, 0] = MemoryError()
    assert sweep("--out serial") == 1
    expected = sorted(fit.take_calls())
    for shard in shards:
        assert not Path("out/report.html").exists()
        sweep(f"--shard {shard}")
    assert sorted(fit.take_calls()) == expected
    assert "2 cell(s) of other shards" in capsys.readouterr().out
    serial, merged = (pd.read_csv(f"{out}/results.csv") for out in ("serial", "out"))
    pd.testing.assert_frame_equal(merged.drop(columns="seconds"), serial.drop(columns="seconds"))
    assert Path("out/slopes.csv").read_bytes() == Path("serial/slopes.csv").read_bytes()
    assert "seed 0: out of memory" in Path("out/report.html").read_text("utf-8")


def test_a_second_sweep_is_refused_but_another_shard_is_not(fit, capsys):
    with locked(Path("out/locks/0-of-1")), locked(Path("out/locks/0-of-2")):
        assert (sweep(), sweep("--shard 2/2"), fit.calls) == (2, 2, [])
        assert "Another process is running shard 0/2" in capsys.readouterr().err
        assert sweep("--shard 1/2") == 0


def test_out_of_time_a_sweep_still_advances(fit, capsys):
    assert [sweep("--max-time 0.001") for _ in range(4)] == [75, 75, 75, 0]
    assert len(fit.calls) == 4 and "Out of time" in capsys.readouterr().err
    assert not any(Path("out/checkpoints").iterdir())


@pytest.mark.parametrize("prior", ["atoms", "hybrid"])
def test_a_login_node_finds_the_cells_of_gpu_workers(fit, monkeypatch, prior):
    sweep(f"--priors {prior}")
    fit.take_calls()
    monkeypatch.setattr("jaxbnn.core.devices.has_accelerator", lambda: True)
    assert (sweep(f"--priors {prior}"), fit.calls) == (0, [])


def test_a_full_disk_leaves_no_partial_cell(monkeypatch, capsys):
    def fsync(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    assert sweep() == 2
    assert "No space left" in capsys.readouterr().err
    assert cell_files() == {}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--priors mixture laplase", "laplase"),
        ("--samplers sghmc gibs", "gibs"),
        ("--functions heavisine block", "block"),
        ("--functions broken:f", "ZeroDivisionError"),
        ("--workers 2", "needs --executor"),
        ("--executor local --shard 0/2", "not both"),
        ("--out broken.py/out", "cannot write to broken.py"),
    ],
)
def test_a_mistake_is_one_line_before_any_fit(fit, capsys, options, cause):
    Path("broken.py").write_text("1 / 0")
    assert sweep(options) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert fit.calls == [] and not Path("out").exists()


@pytest.mark.parametrize(("flags", "folder"), [([], "sweep"), (["--quick"], "quick")])
def test_the_default_folder_follows_the_preset(flags, folder):
    assert main(["sweep", *flags, "--functions", "heavisine", "--n", "32", "--seeds", "1"]) == 0
    assert pd.read_csv(f"results/{folder}/slopes.csv")["exponent"].isna().all()
