"""`jaxbnn theory`: the paper's sizes, priors, rates and conditions for one problem."""

import argparse
import json
import math
import sys
from contextlib import suppress
from dataclasses import asdict
from typing import Any

_SIZE_MEANINGS = {
    "L": "hidden layers",
    "W": "units a layer",
    "S": "nonzero parameters",
    "T": "parameters",
    "B": "bound on each parameter",
    "N": "B-splines",
    "m": "B-spline order",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--n", type=_number, required=True, help="sample size, such as 500 or 1e4")
    parser.add_argument(
        "--s", type=_number, required=True, help="Besov smoothness, such as 1, 0.63 or 3/2"
    )
    parser.add_argument(
        "--p", type=_number, required=True, help="Besov integrability, such as 1, 2 or inf"
    )
    parser.add_argument("--d", type=_number, default=1, help="input dimension (default: 1)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    parser.add_argument(
        "--as-printed",
        action="store_true",
        help="follow the paper's Tables 1-2 instead of the corrected formulas",
    )


def run(args: argparse.Namespace) -> int:
    report = _report(args)
    text = json.dumps(report, indent=2, allow_nan=False) if args.json else _as_text(report)
    sys.stdout.write(text + "\n")
    return 0


def _number(text: str) -> float:
    # int first, so that a large n keeps every digit.
    with suppress(ValueError):
        return int(text)
    numerator, slash, denominator = text.partition("/")
    try:
        return float(numerator) / float(denominator) if slash else float(text)
    except (ValueError, ZeroDivisionError):
        raise argparse.ArgumentTypeError(
            f"expected a number such as 2, 0.5, 1e4, 3/2 or inf, got {text!r}"
        ) from None


def _report(args: argparse.Namespace) -> dict[str, Any]:
    # Imported here to keep SciPy out of --help.
    from jaxbnn import theory

    sizes = theory.sizes(args.n, args.s, args.p, args.d, as_printed=args.as_printed)
    gaussian = theory.gaussian_example(sizes)
    mixture = theory.mixture_example(sizes)
    relaxed = theory.relaxed_example(sizes)
    verdicts = {
        "gaussian": theory.check_conditions(gaussian, sizes),
        "mixture": theory.check_conditions(mixture, sizes),
        "relaxed": theory.check_conditions(relaxed, sizes),
    }
    linear_exponent = None
    if sizes.d == 1:
        # sizes has accepted s and p, so an error can only mean that no bound is stated.
        with suppress(ValueError):
            linear_exponent = theory.linear_exponent(sizes.s, sizes.p)
    return {
        **asdict(sizes),
        "p": sizes.p if math.isfinite(sizes.p) else "inf",
        "eps": theory.contraction_rate(sizes.n, sizes.s, sizes.d),
        "minimax_exponent": theory.minimax_exponent(sizes.s, sizes.d),
        "linear_exponent": linear_exponent,
        "gaussian_sigma": gaussian.sigma,
        "pi1": mixture.pi1,
        "pi2": mixture.pi2,
        "sigma2": mixture.sigma2,
        "log10_sigma1": mixture.log_sigma1 / math.log(10),
        "relaxed_log10_sigma1": relaxed.log_sigma1 / math.log(10),
        "conditions": {
            prior: {number: asdict(condition) for number, condition in conditions.items()}
            for prior, conditions in verdicts.items()
        },
    }


def _as_text(report: dict[str, Any]) -> str:
    convention = "as printed in Tables 1-2" if report["as_printed"] else "corrected formulas"
    heading = (
        f"n = {report['n']:,}, s = {report['s']:g}, p = {float(report['p']):g}, "
        f"d = {report['d']} ({convention})"
    )
    footer = ["(21) and (22) are evaluated at this n; (23) and (24) are limits as n grows."]
    sections = [[heading], _size_lines(report), _rate_lines(report), *_prior_lines(report), footer]
    return "\n\n".join("\n".join(lines) for lines in sections)


def _size_lines(report: dict[str, Any]) -> list[str]:
    values = {
        name: format(report[name], "," if isinstance(report[name], int) else ",g")
        for name in _SIZE_MEANINGS
    }
    width = max(map(len, values.values()))
    rows = [f"  {name}  {values[name]:>{width}}  {text}" for name, text in _SIZE_MEANINGS.items()]
    return ["Network sizes (13)", *rows]


def _rate_lines(report: dict[str, Any]) -> list[str]:
    if report["linear_exponent"] is None:
        linear = "not stated (needs d = 1, and s > 1/p with p >= 1 or s = p = 1)"
    else:
        linear = f"n^-{report['linear_exponent']:.4g}"
    return [
        "Rates",
        f"  posterior, eps     {report['eps']:.4g}",
        f"  minimax            n^-{report['minimax_exponent']:.4g}",
        f"  linear estimators  {linear}",
    ]


def _prior_lines(report: dict[str, Any]) -> list[list[str]]:
    weights = f"pi1 = {report['pi1']:.6g}, pi2 = {report['pi2']:.6g}"
    settings = {
        "gaussian": f"sigma = {report['gaussian_sigma']:.6g}",
        "mixture": (
            f"{weights}, sigma1 = {_scientific(report['log10_sigma1'])}, "
            f"sigma2 = {report['sigma2']:.6g}"
        ),
        "relaxed": (
            f"{weights}, sigma1 = {_scientific(report['relaxed_log10_sigma1'])}, "
            f"B = {report['B']:,g}"
        ),
    }
    sections = []
    for example, (prior, setting) in enumerate(settings.items(), start=1):
        conditions = report["conditions"][prior].values()
        verdict = "meets" if all(item["holds"] for item in conditions) else "does not meet"
        rows = [
            f"  ({item['number']}) {'holds' if item['holds'] else 'fails'}: {item['reason']}"
            for item in conditions
        ]
        title = f"Example {example}, {prior}: {verdict} Theorem 3's conditions"
        sections.append([title, f"  {setting}", *rows])
    return sections


def _scientific(log10_value: float) -> str:
    """Write 10^log10_value, which may lie far below float64's range, as 1.25967e-205."""
    exponent = math.floor(log10_value)
    mantissa, carry = f"{10 ** (log10_value - exponent):.5e}".split("e")
    return f"{mantissa}e{exponent + int(carry)}"
