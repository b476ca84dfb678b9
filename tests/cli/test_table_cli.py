"""``jaxbnn fit``, ``predict`` and ``report``, on one real fit."""

import base64
import io
import re
import shutil
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from houses import NEW, OPTIONS, TABLE, X, Y, fitted, truth

import jaxbnn
from jaxbnn.cli import main
from jaxbnn.cli.fit_folder import own_files
from jaxbnn.engine.run_record import RunRecord
from jaxbnn.likelihoods.normal import Normal
from jaxbnn.posterior.predictive import Predictive
from jaxbnn.report.assessment import assess
from jaxbnn.report.effects import effects
from jaxbnn.report.figures import effect_figure
from jaxbnn.tables.training import TrainingRows, read_training

ODD_NAME = "<script>$\\frac{luck}$ & \x01</script>"
FLAGS = [f"--{name}={value}" for name, value in OPTIONS.items()]


def run(*words):
    """The status, standard output and standard error."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main([str(word) for word in words])
    return status, out.getvalue(), err.getvalue()


def save(table, path, **options):
    table.rename(columns={"luck": ODD_NAME}).to_csv(path, index=False, **options)
    return path


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    data = save(TABLE, folder / "houses.csv", sep=";", decimal=",", encoding="utf-8-sig")
    return folder / "fit", run("fit", data, "--target", "Price", "--out", folder / "fit", *FLAGS)


@pytest.fixture
def folder(first_run, tmp_path):
    return shutil.copytree(first_run[0], tmp_path / "fit")


def test_fit_prints_its_summary_and_warns_in_plain_lines(first_run):
    status, out, err = first_run[1]
    assert status == 0 and "R-hat" in out and "Fitting" not in out
    assert "240 row" in err and "\nWarning: Column 'code' looks like an identifier" in err
    assert ".py" not in err


@pytest.mark.parametrize(
    ("flags", "level", "of"), [([], 0.9, "y"), (["--level=.5", "--of=f"], 0.5, "f")]
)
def test_predict_gives_what_python_gives(folder, tmp_path, flags, level, of):
    status, out, _ = run("predict", folder, save(NEW.iloc[:, ::-1], tmp_path / "new.csv"), *flags)
    found, posterior = pd.read_csv(io.StringIO(out)), fitted()[0]
    assert status == 0 and list(found) == ["mean", "low", "high"]
    np.testing.assert_allclose(
        found.T, [posterior.predict(NEW), *posterior.interval(NEW, level, of)]
    )


def test_predict_keeps_every_row_and_writes_no_formula(folder, tmp_path):
    table = NEW[:3].assign(code=["=1+1", "-5", "@a"], town=["Oslo", "Paris", None])
    status, out, err = run("predict", folder, save(table, tmp_path / "new.csv"), "--keep", "code")
    found = pd.read_csv(io.StringIO(out))
    assert status == 0 and found["code"].tolist() == ["'=1+1", "-5", "'@a"]
    assert found.notna().all(axis=None) and err.count("'Paris', no value in rows 2, 3") == 1


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit new.csv --target prise --out other", "Did you mean 'price'"),
        ("fit absent.csv --target price --out other", "no file absent.csv"),
        ("fit bad.csv --target price --out other", "'area' has '3 kg' in row 2.*counted from 1"),
        ("fit new.csv --target price --out new.csv/other", "not a folder"),
        ("fit new.csv --target price --out other --prior mixtur", "Did you mean 'mixture'"),
        ("fit new.csv --target price --out fit", "the data differ.*--overwrite"),
        ("fit new.csv --target price --out other --chains 100000000", "GB.*fewer chains"),
        ("fit new.csv --target price --out other --rank 1", "together"),
        ("fit new.csv --target prise --out fit --overwrite", "no column"),
        ("predict fit short.csv", "no column 'area'"),
        ("predict fit bad.csv", "'area' has '3 kg' in row 2"),
        ("predict fit new.csv --level 90", "level must be"),
        ("predict . new.csv", "no fit in"),
        ("predict new.csv new.csv", "not a jaxbnn posterior"),
        ("report fit --out new.csv", "--overwrite"),
        ("report fit --test short.csv", "no column 'area'"),
    ],
)
def test_a_mistake_is_one_line_and_changes_no_file(folder, tmp_path, monkeypatch, command, cause):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    monkeypatch.chdir(tmp_path)
    save(NEW, "new.csv")
    save(NEW.drop(columns="area"), "short.csv")
    save(NEW[:3].assign(area=["1", "3 kg", "2"]), "bad.csv")
    before = files()
    status, out, err = run(*command.split())
    assert (status, out) == (2, "") and re.search(f"error: .*{cause}", err.splitlines()[-1])
    assert files() == before


def test_the_same_command_continues_then_extends_and_keeps_only_a_current_report(
    first_run, tmp_path
):
    command = "fit", first_run[0].with_name("houses.csv"), "--target=price", "--out", tmp_path
    path, report = tmp_path / "posterior.safetensors", tmp_path / "report.html"
    status, _, err = run(*command, *FLAGS, "--max-time=0.001")
    assert (status, path.exists()) == (75, False) and "Out of time. Run the same command" in err
    status, _, err = run(*command, *FLAGS)
    assert status == 0 and "resuming" in err and "sampling: step" in err and "\x1b" not in err
    first = jaxbnn.load(first_run[0] / path.name).theta
    np.testing.assert_array_equal(jaxbnn.load(path).theta, first)

    own_files(tmp_path).write(report.name, b"")
    assert run(*command, *FLAGS)[0] == 0 and report.exists()
    assert run(*command, *FLAGS, "--draws=50")[0] == 0 and not report.exists()
    np.testing.assert_array_equal(jaxbnn.load(path).theta[:, :40], first)
    shutil.rmtree(tmp_path / "checkpoint")
    assert "already holds" in run(*command, *FLAGS)[2]


def test_overwriting_keeps_the_old_fit_until_the_end_and_a_users_files_for_good(folder, tmp_path):
    for name in ("report.html", "notes.txt", "checkpoint/notes.txt"):
        (folder / name).write_text("mine")
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    data = save(TABLE, tmp_path / "houses.csv")
    command = "fit", data, "--target=price", "--out", folder, "--overwrite", "--seed=1", *FLAGS
    assert run(*command, "--max-time=0.001")[0] == 75
    assert {path: path.read_bytes() for path in before} == before
    status, _, err = run(*command)
    assert status == 0 and "resuming" in err and "report.html is left as it is" in err
    assert all(path.read_bytes() == b"mine" for path, own in before.items() if own == b"mine")
    assert jaxbnn.load(folder).settings["seed"] == 1
    assert RunRecord.read(folder / "checkpoint").identity["seed"] == 1
    assert not (folder / "checkpoint/replacement").exists()
    status, _, err = run("report", folder)
    assert status == 2 and "not jaxbnn's own" in err


@pytest.mark.parametrize("name", ["posterior.safetensors", "training-rows.safetensors"])
def test_a_users_file_is_not_replaced_even_with_overwrite(tmp_path, name):
    (tmp_path / name).write_text("mine")
    data = save(TABLE, tmp_path / "houses.csv")
    status, _, err = run("fit", data, "--target=price", "--out", tmp_path, "--overwrite")
    assert status == 2 and "not jaxbnn's own" in err and (tmp_path / name).read_text() == "mine"


def test_the_folder_keeps_the_rows_apart_from_the_posterior(folder):
    assert len(jaxbnn.load(folder).training_data()[1]) == len(TABLE)
    assert not jaxbnn.load(folder / "posterior.safetensors").has_training_rows
    status, _, err = run("report", folder / "posterior.safetensors")
    assert status == 2 and "holds no training rows" in err
    holding = [
        path.name for path in folder.rglob("*.*") if Y.values[0].tobytes() in path.read_bytes()
    ]
    assert holding == ["training-rows.safetensors"]


def test_the_report_is_complete_and_keeps_names_as_text(folder, tmp_path):
    status, out, _ = run("report", folder, "--test", save(NEW, tmp_path / "new.csv"))
    page = (folder / "report.html").read_text("utf-8")
    assert status == 0 and str(folder / "report.html") in out
    for part in ("residuals", "Calibration", "inclusion", "Effect curves", "trusted", "identifier"):
        assert part in page
    rmse = np.sqrt(np.mean((fitted()[0].predict(NEW) - NEW["price"]) ** 2))
    assert f"<b>{rmse:.3g}</b>" in page
    assert "houses.csv" not in page and "new.csv" not in page
    assert "<script" not in page and "&lt;script&gt;$" in page
    figures = [
        ElementTree.fromstring(base64.b64decode(b)) for b in re.findall('base64,(.*?)"', page)
    ]
    labelled = ["<script>$\\frac" in "".join(figure.itertext()) for figure in figures]
    assert labelled == [False, False, True, True, False]


def test_leaving_rows_out_moves_the_error_towards_that_on_new_rows():
    posterior = fitted()[0]
    inside, left_out = (assess(posterior, posterior.training_rows(), own) for own in (0, 1))
    np.testing.assert_allclose(inside.log_density, posterior.log_density(X, Y))
    low, high = posterior.interval(X, 0.5, of="y")
    assert inside.coverage(0.5) == np.mean((low < Y) & (high > Y))
    new = assess(posterior, TrainingRows(posterior.encoding.read(NEW)[0], NEW["price"].values))
    assert abs(left_out.rmse - new.rmse) < abs(inside.rmse - new.rmse)


@pytest.mark.parametrize("name", ["area", "town", "garden"])
def test_effects_follow_the_truth(name):
    posterior = fitted()[0]
    position = [column.name for column in posterior.encoding.used].index(name)
    (found,) = effects(posterior, posterior.training_rows().codes, position)
    expected = truth(X.loc[[0] * len(found.mean)].assign(**{name: list(found.values)}))
    np.testing.assert_allclose(found.mean, expected - expected.mean(), atol=8)
    assert (found.low < found.mean).all() and (found.mean < found.high).all()


def test_a_weekly_cycle_is_drawn_apart_from_the_trend():
    x = pd.DataFrame({"day": pd.date_range("2023-01-01", periods=600)})
    encoding, rows, _ = read_training(x, np.arange(600) % 9)

    def at_codes(codes):
        f = 1.0 * (encoding.restore(codes)["day"].dt.day_of_week >= 5).values[None, None]
        return Predictive(Normal(), f, f, None)

    weekends = SimpleNamespace(encoding=encoding, at_codes=at_codes)
    week, trend = effects(weekends, rows.codes, 0)
    assert np.ptp(week.mean) == pytest.approx(1) and np.ptp(trend.mean) == 0
    assert ">Sat<" in effect_figure([week, trend], "sales")


def test_a_figure_shows_no_single_rows_value():
    posterior = fitted()[0]
    codes = posterior.training_rows().codes
    nudged = codes + np.outer(np.arange(len(codes)) == 7, [0.01, 0, 0, 0, 0])
    (first,), (second,) = (effects(posterior, own, 0) for own in (codes, nudged))
    assert effect_figure([first], "price") == effect_figure([second], "price")
