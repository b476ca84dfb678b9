import math
import subprocess
import sys
from dataclasses import asdict, replace
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from jaxbnn import theory

CANTOR = (theory.FUNCTIONS["cantor"].s, theory.FUNCTIONS["cantor"].p)
BLOCKS = (theory.FUNCTIONS["blocks"].s, theory.FUNCTIONS["blocks"].p)

# Tables 1-2 of the paper, which truncates to four digits.
PRINTED_CELLS = [
    (CANTOR, 100, "sigma1", "3.747e-179"),
    (CANTOR, 100, "pi1", "8.719e-1"),
    (CANTOR, 1000, "W", "1100"),
    (CANTOR, 1000, "sigma1", "1.505e-234"),
    (CANTOR, 1000, "sigma2", "7.597e-1"),
    (CANTOR, 1000, "pi1", "9.534e-1"),
    (CANTOR, 1000, "pi2", "4.651e-2"),
    (CANTOR, 10000, "sigma1", "1.508e-283"),
    (CANTOR, 10000, "pi1", "9.826e-1"),
    (BLOCKS, 100, "L", "41"),
    (BLOCKS, 100, "sigma1", "8.669e-172"),
    (BLOCKS, 1000, "L", "43"),
    (BLOCKS, 1000, "W", "500"),
    (BLOCKS, 1000, "sigma1", "1.259e-205"),
    (BLOCKS, 1000, "sigma2", "5.028e-1"),
    (BLOCKS, 1000, "pi2", "1.022e-1"),
    (BLOCKS, 10000, "L", "47"),
    (BLOCKS, 10000, "sigma1", "1.963e-256"),
]

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


@st.composite
def problems(draw):
    d = draw(st.integers(1, 10))
    p = draw(st.floats(0.75, 10) | st.just(math.inf))
    s = d * max(1 / p - 0.5, 0) + draw(st.floats(0.5, 6))
    return draw(st.integers(2, 10**12)), s, p, d


def failures(prior, sizes, **options):
    conditions = theory.check_conditions(prior, sizes, **options)
    return [number for number, condition in conditions.items() if not condition.holds]


@pytest.mark.parametrize(("space", "n", "column", "printed"), PRINTED_CELLS)
def test_printed_cell(space, n, column, printed):
    sizes = theory.sizes(n, *space, as_printed=True)
    mixture = theory.mixture_example(sizes)
    row = asdict(sizes) | asdict(mixture) | {"sigma1": math.exp(mixture.log_sigma1)}
    last_digit = Decimal(10) ** Decimal(printed).as_tuple().exponent
    assert Decimal(printed) <= Decimal(row[column]) < Decimal(printed) + last_digit


def test_corrections_change_only_the_parameter_count_and_the_bound():
    corrected = theory.sizes(1000, *BLOCKS)
    printed = theory.sizes(1000, *BLOCKS, as_printed=True)
    one_layer = corrected.W * (corrected.W + 1)
    assert printed == replace(corrected, as_printed=True, T=corrected.T - one_layer, B=10 * 10)
    assert corrected.B == 10 * 10**3


def test_sizes_in_three_dimensions_match_the_formulas_in_linear_space():
    n, s, p, d, m = 5000, 2.0, 1.0, 3, 3
    kappa = 1 / ((s - 1.5) / 3) + 1 / d
    N = math.ceil(n ** (3 / 7))
    c = 1 / (1 + 2 * d * math.e * (2 * math.e) ** m / math.sqrt(m))
    tau = N ** (-s / d - kappa * (d / p - s)) / math.log(N)
    L = 3 + 2 * math.ceil(math.log2(3**3 / (tau * c)) + 5) * 2
    sizes = theory.sizes(n, s, p, d)
    assert (sizes.m, sizes.N, sizes.L, sizes.W) == (m, N, L, 276 * N)
    assert sizes.S == (L - 1) * 276**2 * N + N
    assert math.isclose(sizes.B, 10 * N**kappa)


@pytest.mark.parametrize(("space", "base", "root"), [(BLOCKS, 8, 2), (CANTOR, 12, 3)])
@pytest.mark.parametrize("power", range(1, 13))
def test_ceiling_is_exact_at_exact_powers(space, base, root, power):
    counts = [theory.sizes(n, *space).N for n in (base**power, base**power + 1)]
    assert counts == [root**power, root**power + 1]


@pytest.mark.parametrize(
    ("s", "p", "m"),
    [(0.1, 2, 2), (1, 1, 2), (1, math.inf, 3), (1.5, 2, 3), (4 / 3, 3, 3), (2, 0.5, 3)],
)
def test_spline_order_is_the_smallest_valid_one(s, p, m):
    assert theory.sizes(100, s, p).m == m


@seeded
@given(problems())
def test_sizes_describe_a_sparse_network_that_grows_with_n(problem):
    n, s, p, d = problem
    sizes, larger = theory.sizes(*problem), theory.sizes(2 * n, s, p, d)
    widths = [d, *[sizes.W] * sizes.L, 1]
    parameters = sum((widths[i] + 1) * widths[i + 1] for i in range(sizes.L + 1))
    assert sizes.S < sizes.T == parameters
    assert s < min(sizes.m, sizes.m - 1 + 1 / p)
    assert all(getattr(sizes, name) <= getattr(larger, name) for name in "NLWSTB")


@seeded
@given(problems())
def test_only_the_relaxed_prior_meets_theorem_3(problem):
    sizes = theory.sizes(*problem)
    assert failures(theory.gaussian_example(sizes), sizes) == [22, 23]
    assert failures(theory.mixture_example(sizes), sizes) == [23]
    assert failures(theory.relaxed_example(sizes), sizes) == []


@pytest.mark.parametrize(
    ("space", "last_good", "first_bad"), [(CANTOR, 21_000, 22_000), (BLOCKS, 210_000, 220_000)]
)
def test_printed_spike_is_too_wide_at_large_n(space, last_good, first_bad):
    for n, expected in [(100, [23]), (last_good, [23]), (first_bad, [22, 23]), (10**12, [22, 23])]:
        sizes = theory.sizes(n, *space, as_printed=True)
        assert failures(theory.mixture_example(sizes), sizes) == expected


def test_examples_match_their_formulas_where_nothing_underflows():
    sizes = theory.sizes(100, *CANTOR)
    L, W, B, pi2 = sizes.L, sizes.W, sizes.B, sizes.S / sizes.T
    eps = theory.contraction_rate(100, sizes.s)
    a = eps / (72 * L * B ** (L - 1) * (W + 1.0) ** L)
    mixture, relaxed = theory.mixture_example(sizes), theory.relaxed_example(sizes)
    assert theory.gaussian_example(sizes).sigma ** 2 == pytest.approx(B**2 / (1000 * eps**2))
    for prior, slab_mass in [(mixture, math.erf(a / mixture.sigma2 / 2**0.5)), (relaxed, a / B)]:
        r = pi2 * slab_mass / (2 * (1 - pi2))
        assert prior.log_sigma1 == pytest.approx(math.log(a / (-2 * math.log(r)) ** 0.5), abs=1e-9)
        # (22) must flip exactly where Q(a / sigma1) crosses r.
        widest = math.log(a / stats.norm.isf(r))
        assert 22 not in failures(replace(prior, log_sigma1=widest - 1e-8), sizes)
        assert 22 in failures(replace(prior, log_sigma1=widest + 1e-8), sizes)


def test_slab_weight_must_lie_between_the_bounds_of_22():
    sizes = theory.sizes(1000, *BLOCKS)
    prior = theory.relaxed_example(sizes)
    eta = math.exp(-5 * 1000 * theory.contraction_rate(1000, 1) ** 2 / sizes.S)
    for factor, expected in [(0, [22]), (eta - 1e-6, [22]), (eta + 1e-6, []), (1 + 1e-9, [22])]:
        pi2 = factor * prior.pi2
        assert failures(replace(prior, pi1=1 - pi2, pi2=pi2), sizes) == expected


def test_a_chosen_threshold_is_checked():
    sizes = theory.sizes(1000, *BLOCKS)
    prior = theory.relaxed_example(sizes)
    assert failures(prior, sizes, log_a=-100) == [21]
    assert failures(prior, sizes, log_a=1000) == [21, 22]
    assert failures(prior, sizes, log_a=prior.log_sigma1) == [22]


def test_undecidable_conditions_are_refused():
    sizes = theory.sizes(1000, 1, 2, d=10**6)
    prior = theory.relaxed_example(sizes)
    with pytest.raises(ValueError, match=r"float64 cannot decide \(22\)"):
        theory.check_conditions(prior, sizes)
    with pytest.raises(ValueError, match="log_a must be finite"):
        theory.check_conditions(prior, sizes, log_a=math.nan)
    with pytest.raises(ValueError, match="relaxed_example"):
        theory.check_conditions("relaxed", sizes)


def test_exponents():
    assert theory.minimax_exponent(CANTOR[0]) == pytest.approx(0.279, abs=5e-4)
    assert theory.linear_exponent(*CANTOR) == theory.minimax_exponent(CANTOR[0])
    assert theory.minimax_exponent(1) == pytest.approx(1 / 3)
    assert theory.linear_exponent(*BLOCKS) == pytest.approx(1 / 4)
    assert theory.minimax_exponent(2, d=6) == pytest.approx(1 / 5)


@pytest.mark.parametrize(("s", "p"), [(0.75, 1), (0.5, 2), (3, 0.5)])
def test_linear_bound_is_refused_where_it_is_not_stated(s, p):
    with pytest.raises(ValueError, match="not stated"):
        theory.linear_exponent(s, p)


@pytest.mark.parametrize(("s", "n"), [(CANTOR[0], 1_600_000), (1, 42_000)])
def test_contraction_rate_falls_below_one_late(s, n):
    assert theory.contraction_rate(n * 9 // 10, s) > 1 > theory.contraction_rate(n * 11 // 10, s)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *[({"n": n}, "n must be a whole number") for n in (1, -5, 10.5, math.nan, math.inf)],
        *[({"n": n}, "n must be a single number") for n in ("100", None, True, [100])],
        *[({"s": s}, "s must be positive") for s in (0, -1, math.nan, math.inf)],
        *[({"p": p}, "p must be positive") for p in (0, -1, math.nan)],
        *[({"d": d}, "d must be a whole number") for d in (0, 1.5)],
        ({"s": 0.5}, "raise s or p"),
        ({"s": 1 / 6, "p": 1.5}, "raise s or p"),
        ({"d": 2}, "lower d"),
        ({"s": 0.5001}, "overflow"),
        ({"s": 1e308}, "overflow"),
        ({"n": 10**400}, "overflow"),
        ({"n": 1e300, "s": 0.1, "p": 2}, "overflow"),
        ({"d": 1e300, "p": 2}, "overflow"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(ValueError, match=message):
        theory.sizes(**{"n": 1000, "s": 1, "p": 1} | change)


def test_numpy_scalars_and_whole_floats_are_accepted():
    assert theory.sizes(np.int32(1000), np.float32(1), 1, 1.0) == theory.sizes(1e3, 1, 1)


def test_theory_does_not_import_jax():
    code = "import sys, jaxbnn.theory; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
