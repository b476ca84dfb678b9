"""The report on one fit: a single HTML file with its figures inside."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn import __version__
from jaxbnn.posterior import diagnostics
from jaxbnn.posterior.posterior import Posterior
from jaxbnn.report import figures
from jaxbnn.report.assessment import assess, assess_left_out, judged_rows
from jaxbnn.report.effects import LEVEL, effects
from jaxbnn.report.html import render
from jaxbnn.tables.columns import Category, Column, Date, Duration, Quantity, Unused
from jaxbnn.tables.targets import Labels
from jaxbnn.tables.training import TrainingRows

MOST_BARS = 25
MOST_EFFECTS = 12
MOST_OUTLIERS = 100


def render_page(posterior: Posterior, test: TrainingRows | None = None) -> str:
    """The figures judge the `test` rows if given, and otherwise training rows, each left out.

    People pass the page on, so it shows no single row's values and nothing of the file.
    """
    rows = posterior.training_rows() if posterior.has_training_rows or test is None else test
    target, used = posterior.encoding.target.name, posterior.encoding.used
    is_sampled = posterior.summary().kind == "posterior"
    assessments, outliers, left_out = {}, np.zeros(0, int), None
    if posterior.has_training_rows:
        is_gross = posterior.outliers() > 0.5
        outliers = np.flatnonzero(is_gross) + 1
        chosen = judged_rows(~(is_gross if rows.is_fitted is None else is_gross[rows.is_fitted]))
        assessments["Training rows"] = assess(posterior, rows.take(chosen))
        # Only draws of the posterior itself can be reweighted. Test rows make refits needless.
        if is_sampled and (left_out := assess_left_out(posterior, chosen, test is None)):
            assessments["Training rows, each left out"] = left_out
    if test is not None:
        chosen = judged_rows(np.ones(len(test.y), bool))
        assessments["Test rows"] = assess(posterior, test.take(chosen))
    *_, judged = assessments.values()

    inclusion = pd.Series(posterior.inclusion(), posterior.columns)
    names = [column.name for column in used]
    ranked = inclusion[names].sort_values(ascending=False, kind="stable")
    # Many columns can tie at full inclusion, so twice as many compete by the size of their effect.
    competing = map(names.index, ranked.index[: 2 * MOST_EFFECTS])
    curves = [curve for position in competing for curve in effects(posterior, rows.codes, position)]
    curves = sorted(curves, key=lambda curve: -np.ptp(curve.mean))[:MOST_EFFECTS]
    classes = posterior.classes.tolist() if isinstance(posterior.encoding.target, Labels) else []
    predicted = "a class's probability" if classes else target
    predicted = f"the probability of {classes[1]}" if len(classes) == 2 else predicted
    return render(
        "report/page.html.jinja",
        target=target,
        rows=posterior.settings["rows"],
        settings=posterior.settings,
        summary=posterior.summary(),
        limits=diagnostics,
        assessments=assessments,
        judged=judged,
        has_test=test is not None,
        is_sampled=is_sampled,
        left_out=left_out,
        outliers=outliers.tolist(),
        most_outliers=MOST_OUTLIERS,
        classes=classes,
        has_noise=posterior.likelihood.is_additive,
        has_weights=rows.weights is not None,
        fit_figure=not classes and figures.fit_figure(judged, target),
        calibration_figure=not classes and figures.calibration_figure(judged),
        reliability_figure=classes and figures.reliability_figure(judged),
        inclusion_figure=figures.inclusion_figure(ranked[:MOST_BARS]),
        effect_figure=curves and figures.effect_figure(curves, predicted),
        trace_figure=is_sampled and figures.trace_figure(_traces(posterior, rows)),
        used=len(used),
        bars=MOST_BARS,
        effects=len({curve.column.name for curve in curves}),
        effect_level=LEVEL,
        columns=[(c.name, _reading(c), inclusion[c.name]) for c in posterior.encoding.columns],
        number=_number,
        version=__version__,
    )


def _traces(posterior: Posterior, rows: TrainingRows) -> dict[str, NDArray]:
    quartiles = np.argsort(rows.y)[np.arange(1, 4) * len(rows.y) // 4]
    own = posterior.at_codes(rows.codes[quartiles])
    f, noise = own.means(), own.noise_level
    if isinstance(posterior.encoding.target, Labels):
        logs = np.moveaxis(own.log_densities(rows.y[quartiles]), -1, 0)
        return {f"chance of a row's class ({at + 1})": np.exp(each) for at, each in enumerate(logs)}
    return {
        "f at a row with a low target": f[..., 0],
        "f at a row with a high target": f[..., 2],
    } | ({"noise at a middling row": noise[..., 1]} if posterior.likelihood.is_additive else {})


def _reading(column: Column) -> str:
    if isinstance(column, Unused):
        return f"not used: it {column.reason}"
    if isinstance(column, Category):
        return f"{column.count:,} categories"
    reading = "time or duration" if isinstance(column, Duration) else column.kind
    if isinstance(column, Date) and column.cycles:
        reading += f", with its place in the {' and '.join(column.cycles)}"
    return reading + "; gaps are marked" * (isinstance(column, Quantity) and column.marks_gaps)


def _number(value: float, spec: str = ",.4g") -> str:
    if math.isnan(value):
        return "\N{EN DASH}"
    return format(value, ",.0f" if spec.endswith("g") and 1e4 <= abs(value) < 1e12 else spec)
