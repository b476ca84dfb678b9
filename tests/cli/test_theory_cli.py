import argparse
import json
import math

import pytest

from jaxbnn.cli import theory as command


@pytest.fixture
def output_of(capsys):
    def run(arguments):
        parser = argparse.ArgumentParser()
        command.add_arguments(parser)
        assert command.run(parser.parse_args(arguments.split())) == 0
        return capsys.readouterr().out

    return run


def strict_json(text):
    return json.loads(text, parse_constant=lambda token: pytest.fail(f"{token} is not JSON"))


def test_json_reproduces_a_row_of_table_2(output_of):
    report = strict_json(output_of("--n 1000 --s 1 --p 1 --json --as-printed"))
    assert (report["L"], report["W"], report["B"]) == (43, 500, 100)
    assert report["pi2"] == report["S"] / report["T"] == pytest.approx(0.1022, abs=1e-4)
    assert report["pi1"] == pytest.approx(1 - report["pi2"])
    assert report["sigma2"] == pytest.approx(0.5028, abs=1e-4)
    assert report["log10_sigma1"] == pytest.approx(math.log10(1.259e-205), abs=4e-4)
    assert report["minimax_exponent"] == pytest.approx(1 / 3)
    assert report["linear_exponent"] == pytest.approx(1 / 4)


def test_json_is_strict_for_infinite_p_and_an_underflowing_spike(output_of):
    report = strict_json(output_of("--n 1e12 --s 1/2 --p inf --json"))
    assert (report["n"], report["s"], report["p"]) == (10**12, 0.5, "inf")
    assert report["log10_sigma1"] < -400
    holds = {prior: verdicts["22"]["holds"] for prior, verdicts in report["conditions"].items()}
    assert holds == {"gaussian": False, "mixture": True, "relaxed": True}


@pytest.mark.parametrize("arguments", ["--n 100 --s 2 --p 2 --d 3", "--n 100 --s 3/4 --p 1"])
def test_an_unstated_linear_bound_is_reported_as_such(output_of, arguments):
    assert strict_json(output_of(f"{arguments} --json"))["linear_exponent"] is None
    assert "linear estimators  not stated" in output_of(arguments)


def test_text_gives_the_values_and_the_verdicts(output_of):
    text = output_of("--n 1000 --s 1 --p 1 --as-printed")
    for expected in (
        "as printed",
        "43  hidden layers",
        "n^-0.3333",
        "sigma1 = 1.25967e-205",
        "mixture: does not meet Theorem 3",
        "relaxed: meets Theorem 3",
    ):
        assert expected in text


@pytest.mark.parametrize("s", ["smooth", "1/0", "1/2/3", "1/"])
def test_unreadable_numbers_are_usage_errors(output_of, capsys, s):
    with pytest.raises(SystemExit, match="2"):
        output_of(f"--n 100 --s {s} --p 1")
    assert "--s: expected a number such as" in capsys.readouterr().err


@pytest.mark.parametrize("n", ["1", "10.5", "nan", "1e999999999"])
def test_a_bad_sample_size_is_a_value_error(output_of, n):
    with pytest.raises(ValueError, match="n must be a whole number"):
        output_of(f"--n {n} --s 1 --p 1")
