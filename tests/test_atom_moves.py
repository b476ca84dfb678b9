"""Every move of the atoms sampler leaves its target unchanged.

Many short chains start from exact draws. A sound kernel keeps the mean of every statistic, and
the chains are independent, so the change in each mean has a known standard error.
"""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from monte_carlo import STANDARD_ERRORS
from scipy import stats
from threadpoolctl import threadpool_limits

from jaxbnn import likelihood
from jaxbnn.atoms import ramps
from jaxbnn.atoms.model import AtomData, AtomModel, Position
from jaxbnn.atoms.ramps import CENTRE, SCALE, WIDTH
from jaxbnn.kernels import atom_proposals as proposals
from jaxbnn.kernels import atoms as kernel
from jaxbnn.priors import Atoms
from jaxbnn.priors.atoms import HYPER_MARKS
from jaxbnn.samplers import ReversibleJump

PRIOR = Atoms(
    expected_atoms=2.5,
    persistence=0.3,
    smallest_scale=0.3,
    largest_scale=2.0,
    width_bands=3,
    scale_bands=2,
    smooth_terms=3,
)
ROWS, SLOTS, CHAINS, STEPS = 12, 12, 2000, 64
BATCH = 250  # Chains in one compiled call.


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True), threadpool_limits(1, "blas"):  # As the engine runs it.
        yield


def skewed_inputs(inputs):
    return np.random.default_rng(inputs).exponential(size=(ROWS, inputs)).round(1)


@cache
def prior_draws(inputs):
    """Atoms lie in any slots, among leftovers, as they do in a running chain."""
    rng = np.random.default_rng(inputs)
    marks = rng.uniform(size=(CHAINS, SLOTS, ramps.mark_count(inputs)))
    active = np.zeros((CHAINS, SLOTS), bool)
    for chain in range(CHAINS):
        drawn = PRIOR.sample_marks(rng, inputs)[:SLOTS]  # About 1 draw in 5000 has more.
        slots = rng.permutation(SLOTS)[: len(drawn)]
        marks[chain, slots], active[chain, slots] = drawn, True
    log_noise = np.log(abs(rng.normal(size=CHAINS)))
    return Position(marks, active, log_noise, rng.uniform(size=(CHAINS, HYPER_MARKS)))


def kind_counts(position):
    width = np.floor(position.marks[..., WIDTH] * PRIOR.width_bands)
    kind = width * PRIOR.scale_bands + np.floor(position.marks[..., SCALE] * PRIOR.scale_bands)
    return np.stack([(position.active & (kind == k)).sum(axis=1) for k in range(PRIOR.kinds)])


def set_statistics(position):
    marks, active = position.marks, position.active
    count, kinds = active.sum(axis=1), kind_counts(position)
    found = {"N": count, "pairs of a kind": (kinds * (kinds - 1)).sum(axis=0)}
    found |= {f"N = {n}": count == n for n in range(6)}
    found |= {f"kind {k}": own for k, own in enumerate(kinds)}
    for column in range(marks.shape[-1]):
        for power in (1, 2):
            legendre = np.polynomial.Legendre.basis(power)(2 * marks[..., column] - 1)
            found[f"mark {column}, degree {power}"] = (active * legendre).sum(axis=1)
    for column, own in enumerate(position.hyper.T):
        found |= {f"hyper {column}": own, f"hyper {column}, spread": (own - 0.5) ** 2}
    # Splits leave neighbours and merges take them, which no single atom's marks would show.
    pairs = active[:, :, None] & active[:, None] & ~np.eye(SLOTS, dtype=bool)
    apart = abs(marks[:, :, None, CENTRE] - marks[:, None, :, CENTRE])
    return found | {"close pairs": (pairs & (apart < 0.15)).sum(axis=(1, 2))}


def drifts(before, after):
    """The statistics whose mean changed, with the change in standard errors."""
    found = {}
    for name in before:
        change = np.asarray(after[name], float) - before[name]
        assert np.isfinite(change).all(), name
        if change.any():
            found[name] = round(change.mean() / stats.sem(change), 1)
    return {name: score for name, score in found.items() if abs(score) > STANDARD_ERRORS}


def assert_negative_binomial(counts, mean):
    law = stats.nbinom(mean * (1 - PRIOR.persistence) / PRIOR.persistence, 1 - PRIOR.persistence)
    last = int(law.isf(20 / len(counts)))
    expected = len(counts) * np.append(law.pmf(np.arange(last)), law.sf(last - 1))
    found = np.bincount(np.minimum(counts, last), minlength=last + 1)
    assert stats.chisquare(found, expected).pvalue > 1e-5


def assert_follows_prior(position):
    """Against the documented law, so that `sample_marks` is not its own witness."""
    assert_negative_binomial(position.active.sum(axis=1), PRIOR.expected_atoms)
    assert_negative_binomial(kind_counts(position).ravel(), PRIOR.expected_atoms / PRIOR.kinds)
    marks = position.marks[position.active]
    # Atoms share bands, but their places within a band are independent.
    marks[:, WIDTH] = marks[:, WIDTH] * PRIOR.width_bands % 1
    marks[:, SCALE] = marks[:, SCALE] * PRIOR.scale_bands % 1
    assert (
        min(stats.kstest(column, "uniform").pvalue for column in (*marks.T, *position.hyper.T))
        > 1e-5
    )


def without(term, move, reverse):
    """A move and its reverse that both forget `term(space, larger set, the move's slots)`."""

    def forward(space, position, dice):
        proposal = move(space, position, dice)
        lost = term(space, proposal.apply(position), *proposal.slots)
        return proposal._replace(log_ratio=proposal.log_ratio - lost)

    def backward(space, position, dice):
        proposal = reverse(space, position, dice)
        lost = term(space, position, *proposal.slots)
        return proposal._replace(log_ratio=proposal.log_ratio + lost)

    return forward, backward


def log_jacobian(space, position, left, right):
    marks = position.marks[jnp.stack([left, right])]
    widths = ramps.width_from_mark(marks[:, WIDTH], space.rows)
    whole = marks[1, CENTRE] - marks[0, CENTRE] + widths.sum() / 2
    return jnp.log(whole**3 / widths.prod() / ramps.log_width_span(space.rows))


def log_count_ratio(space, position, left, right):
    return jnp.log(1 - 1 / position.active.sum())


def log_inverse_birth_density(space, position, slot, _):
    kinds = PRIOR.kind(position.marks)
    relatives = jnp.sum(position.active & (kinds == kinds[slot])) - 1
    density = PRIOR.concentration + PRIOR.kinds * relatives
    return jnp.log((PRIOR.concentration + position.active.sum() - 1) / density)


def stretch_without_its_reverse(space, position, dice):
    """Widens about the low end but narrows about the centre."""
    return proposals.stretch(space, position, dice._replace(second=0.5 + 0.4 * (dice.normal > 0)))


def change_hyper_without_wrapping(space, position, dice):
    proposal = proposals.change_hyper(space, position, dice)
    has_wrapped = (proposal.hyper - position.hyper) * dice.normal < 0
    return proposal._replace(hyper=jnp.where(has_wrapped, 1.0 * (dice.normal > 0), proposal.hyper))


SOUND = {
    "birth and death": (proposals.birth, proposals.death),
    "split and merge": (proposals.split, proposals.merge),
    "local moves": (proposals.shift, proposals.stretch, proposals.nudge, proposals.change_hyper),
}
BROKEN = {
    "birth without its density": without(log_inverse_birth_density, *SOUND["birth and death"]),
    "split without its Jacobian": without(log_jacobian, *SOUND["split and merge"]),
    "split without N / (N + 1)": without(log_count_ratio, *SOUND["split and merge"]),
    "stretch without its reverse": (stretch_without_its_reverse,),
    "change_hyper without wrapping": (change_hyper_without_wrapping,),
}


@cache
def compiled_chains(inputs):
    """One program holds every move, and the dice say which are tried: compiling is slow."""
    groups = SOUND | BROKEN if inputs == 1 else SOUND
    moves = {move: 1.0 for group in groups.values() for move in group}
    model = AtomModel(PRIOR, learns_noise=False)
    data, blur = AtomData.of(skewed_inputs(inputs), np.ones(ROWS), 1e6), jnp.zeros(())

    def chain(arguments):
        key, position, tried = arguments
        dice = proposals.Dice.roll(key, len(tried), ramps.mark_count(inputs))
        state, info = jax.lax.scan(
            lambda state, dice: kernel.step(model, moves, dice, state, data, blur),
            kernel.init(model, position, data, blur),
            dice._replace(move=(tried + 0.5) / len(moves)),
        )
        return state.position, info

    return list(moves), jax.jit(lambda *arguments: jax.lax.map(chain, arguments))


def run_without_likelihood(inputs, group, start):
    moves, run = compiled_chains(inputs)
    chains = len(start.active)
    tried = np.random.default_rng(0).choice([moves.index(move) for move in group], (chains, STEPS))
    arguments = jax.random.split(jax.random.key(0), chains), start, tried
    batches = [run(*batch(arguments, first)) for first in range(0, chains, BATCH)]
    end, info = jax.tree.map(lambda *leaves: np.concatenate(leaves), *batches)
    assert np.array_equal(info.move, tried)
    return end, info


def batch(chains, first=0):
    return jax.tree.map(lambda leaf: leaf[first : first + BATCH], chains)


@pytest.mark.parametrize("inputs", [1, 3])
def test_sample_marks_follows_the_documented_prior(inputs):
    assert_follows_prior(prior_draws(inputs))


@pytest.mark.parametrize("inputs", [1, 3])
@pytest.mark.parametrize("name", SOUND)
def test_moves_recover_the_prior(name, inputs):
    start = prior_draws(inputs)
    end, info = run_without_likelihood(inputs, SOUND[name], start)
    assert not drifts(set_statistics(start), set_statistics(end))
    assert_follows_prior(end)
    for move in np.unique(info.move):  # A kernel that stands still would pass.
        assert info.is_accepted[info.move == move].sum() > CHAINS


@pytest.mark.parametrize("name", BROKEN)
def test_prior_recovery_catches(name):
    start = prior_draws(1)
    end, _ = run_without_likelihood(1, BROKEN[name], start)
    assert drifts(set_statistics(start), set_statistics(end))


def test_only_a_birth_changes_the_empty_set():
    start = batch(prior_draws(1))._replace(active=np.zeros((BATCH, SLOTS), bool))
    others = (proposals.death, *SOUND["split and merge"], *SOUND["local moves"][:-1])
    end, info = run_without_likelihood(1, others, start)
    assert not info.is_accepted.any()
    assert not end.active.any()


def test_a_full_set_is_reported_and_never_overwritten():
    start = batch(prior_draws(1))._replace(active=np.ones((BATCH, SLOTS), bool))
    end, info = run_without_likelihood(1, (proposals.birth, proposals.split), start)
    assert info.is_full.all()
    np.testing.assert_array_equal(end.marks, start.marks)


@pytest.mark.parametrize("inputs", [1, 3])
@pytest.mark.parametrize("learns_noise", [False, True])
def test_a_move_and_its_reverse_have_equal_shares(inputs, learns_noise):
    shares = kernel.moves_for(AtomModel(PRIOR, learns_noise), inputs)
    assert shares[proposals.birth] == shares[proposals.death] > 0
    assert shares[proposals.split] == shares[proposals.merge] > 0
    assert (proposals.change_noise in shares) == learns_noise


def test_split_ratio_has_the_jacobian_of_its_map():
    """Sampling cannot see an error of a few per cent, and differentiation can."""
    space, slots = proposals.Space(PRIOR, ROWS), jnp.arange(4)
    dice = jax.tree.map(lambda leaf: leaf[0], proposals.Dice.roll(jax.random.key(0), 1, 3))

    def split(free):
        position = Position(
            jnp.full((4, 3), 0.5).at[0, :2].set(free[:2]), slots == 0, 0.0, jnp.zeros(HYPER_MARKS)
        )
        proposal = proposals.split(space, position, dice._replace(first=free[2], second=free[3]))
        merge = proposals.merge(space, proposal.apply(position), dice._replace(pick=0.1))
        return proposal.marks[:, :2].ravel(), (proposal.log_ratio, merge)

    free = np.random.default_rng(0).uniform(0.2, 0.9, (50, 4))
    jacobian, (log_ratio, merge) = jax.jit(jax.vmap(jax.jacfwd(split, has_aux=True)))(free)
    # The merge must pick the left one of two, which then has a single partner.
    np.testing.assert_allclose(np.exp(log_ratio), abs(np.linalg.det(jacobian)) / 2, rtol=1e-9)
    np.testing.assert_allclose(merge.log_ratio, -log_ratio, atol=1e-9)
    np.testing.assert_allclose(merge.marks[:, 0, :2], free[:, :2], atol=1e-12)


def function_values(constant, weights, placed, x):
    inputs, slopes, low, high = map(np.asarray, placed)
    along = np.einsum("cstr,cst->csr", x.T[inputs], slopes)
    features = np.clip((along - low[..., None]) / (high - low)[..., None], 0, 1)
    return constant[:, None] + np.einsum("cs,csr->cr", weights, features)


def weight_scales(position):
    ratio = PRIOR.largest_scale / PRIOR.smallest_scale
    return PRIOR.smallest_scale * ratio ** position.marks[..., SCALE]


def term_scales(position, terms):
    amplitude, decay, cutoff, _ = position.hyper.T[..., None]
    degrees = np.arange(1, terms + 1)
    scales = PRIOR.largest_scale * 1e-4 ** (1 - amplitude) * degrees ** (-3 * decay)
    return scales * np.exp(-((degrees / (2 * 16**cutoff)) ** 4))


def correlations(position, inputs):
    return (inputs == 1) * PRIOR.largest_correlation * position.hyper[:, -1:]


def joint_statistics(position, parameters, noise, x, y, background):
    constant, weights, _ = parameters
    pieces, weights = np.split(weights, [-SLOTS], axis=1)
    terms = pieces @ np.linalg.pinv(background.rises).T
    constant = constant - terms @ np.asarray(background.offsets)
    terms /= term_scales(position, terms.shape[1])
    f = function_values(*parameters, x)
    whitened, residuals = weights / weight_scales(position), (y - f) / noise[:, None]
    count, correlation = position.active.sum(axis=1), correlations(position, x.shape[1])[:, 0]
    # Each has a standard normal distribution, whatever the hyperparameters.
    common = whitened.sum(axis=1) / np.sqrt(np.maximum(count * (1 + (count - 1) * correlation), 1))
    return set_statistics(position) | {
        "common weight²": common**2,
        "common weight² · correlation": common**2 * (correlation - correlation.mean()),
        "terms": terms.sum(axis=1),
        "terms²": (terms**2).sum(axis=1),
        "log noise": np.log(noise),
        "noise²": noise**2,
        "constant": constant,
        "constant²": constant**2,
        "weights": whitened.sum(axis=1),
        "weights²": (whitened**2).sum(axis=1),
        # Only these would notice a sampler that ignores y.
        "residuals": residuals.sum(axis=1),
        "residuals²": (residuals**2).sum(axis=1),
        "residuals · f": (residuals * np.tanh(f)).sum(axis=1),
    }


@cache
def joint_experiment(inputs, noise_scale=0.7):
    """Draw parameters and y from the model; a move given y must keep their joint law."""
    rng, x, start = np.random.default_rng(10 + inputs), skewed_inputs(inputs), prior_draws(inputs)
    place = jax.vmap(jax.vmap(ramps.place, (0, None)), (0, None))
    terms, correlation = PRIOR.terms(inputs), correlations(start, inputs)
    background = AtomData.of(x, np.zeros(ROWS), noise_scale, terms).background
    common = np.sqrt(correlation) * rng.normal(size=(CHAINS, 1))
    whitened = rng.normal(common, np.sqrt(1 - correlation), (CHAINS, SLOTS))
    parameters = jax.jit(jax.vmap(background.added_to))(
        rng.normal(0, PRIOR.largest_scale, CHAINS),
        start.active * whitened * weight_scales(start),
        jax.jit(place)(start.marks, ramps.Quantiles.of(x)),
        rng.normal(0, term_scales(start, terms)),
    )
    parameters = jax.tree.map(np.asarray, parameters)
    noise = noise_scale * (likelihood.NOISE_FLOOR + np.exp(start.log_noise))
    y = rng.normal(function_values(*parameters, x), noise[:, None])
    # All but y·y is affine in y, so a few data sets give those of every chain.
    zero, *units = (AtomData.of(x, own, noise_scale, terms) for own in np.eye(ROWS + 1, ROWS, -1))

    def for_all_chains(at_zero, *at_units):
        at_zero = np.asarray(at_zero)
        return at_zero + np.tensordot(y, np.stack(at_units) - at_zero, 1).astype(at_zero.dtype)

    data = jax.tree.map(for_all_chains, zero, *units)
    data.border[:, 1, 1] = (y**2).sum(axis=1)
    model = AtomModel(PRIOR, learns_noise=True)
    program = ReversibleJump(thin=STEPS, capacity=SLOTS).program(model, ROWS)

    def move(key, position, data, is_hot):
        chain = program.start(key, data)[0]._replace(position=position)
        hot, _ = program.stages(10**6, 1)[0].step(program, key, chain, data)
        return program.move(key, jax.tree.map(partial(jnp.where, is_hot), hot, chain), data)

    @jax.jit
    def move_all(keys, start, data, is_hot):
        return jax.lax.map(lambda own: move(*own, is_hot), (keys, start, data))

    def run(is_hot=False, **changes):
        keys = jax.random.split(jax.random.key(1), CHAINS)
        chain, record = jax.tree.map(
            np.asarray, move_all(keys, start, data._replace(**changes), is_hot)
        )
        found = drifts(
            joint_statistics(start, parameters, noise, x, y, background),
            joint_statistics(chain.position, record.parameters, record.noise, x, y, background),
        )
        return found, chain, record, y - function_values(*record.parameters, x)

    return run


@pytest.mark.parametrize("inputs", [1, 3])
def test_the_sampler_keeps_the_joint_distribution(inputs):
    found, chain, record, residuals = joint_experiment(inputs)()
    assert not found
    assert_follows_prior(chain.position)
    assert stats.kstest(np.exp(chain.position.log_noise), "halfnorm").pvalue > 1e-5
    assert min(values.mean() for values in record.statistics.values()) > 0.02
    np.testing.assert_allclose(record.squared_error, (residuals**2).mean(axis=1), atol=1e-6)


@pytest.mark.parametrize(
    "fault",
    [{"is_hot": True}, {"noise_scale": np.full(CHAINS, 1.0)}],
    ids=["the blur of warm-up left on", "a wrong prior on the noise"],
)
def test_the_joint_distribution_catches(fault):
    found, *_ = joint_experiment(1)(**fault)
    assert found
