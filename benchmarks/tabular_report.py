"""The tabular benchmark's Markdown tables, and its targets."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd
import tabular_figure
from markdown_text import markdown, section

OURS = "jaxbnn"
PARTS = "published", "peers"
METRICS = ["rmse", "nll", "coverage", "seconds"]


class Table(NamedTuple):
    rows: int
    splits: int
    published_rmse: float
    published_nll: float


TABLES = {
    "concrete": Table(1030, 20, 4.12, 2.72),
    "energy": Table(768, 20, 0.42, 0.53),
    "yacht": Table(308, 20, 0.48, 0.16),
    "kin8nm": Table(8192, 20, 0.06, -1.35),
    "power": Table(9568, 20, 3.19, 2.60),
    "protein": Table(45730, 5, 3.91, 2.70),
}
PUBLISHED_DECIMALS = 2
LEAST_TABLES = {"rmse": 5, "nll": 4}
LARGEST_RATIO = 1.03
COVERAGE = 0.87, 0.94
SECONDS = {"concrete": 20, "power": 120}  # The tables nearest 1,000 and 10,000 rows.
ABOUT = 1.25  # How far over a time may be.


def sections(results: pd.DataFrame, folder: Path) -> dict[str, str]:
    """The Markdown of each of PARTS that has results. The figure goes to `folder`.

    `results` has a row for each fit: table, method, split, version, warnings and METRICS. An
    unfinished fit has no metrics.
    """
    results = results.reindex(columns=["table", "method", "split", "version", "warnings", *METRICS])
    ours = results[results["method"] == OURS]
    peers = beside_peers(results[results["method"] != OURS], ours)
    texts = {}
    if len(ours):
        texts["published"] = section(
            "Beside published figures", markdown(_own_rows(ours)), markdown(targets(ours))
        )
    if len(peers):
        caption = "Each cell is the peer's mean / jaxbnn's mean, on the splits that both finished."
        paragraphs = [caption, markdown(_peer_rows(peers))]
        if peers["ratio"].notna().any():
            (folder / "tabular.svg").write_text(tabular_figure.draw(peers), "utf-8")
            paragraphs.append("![jaxbnn loses to the right of the dashed lines](tabular.svg)")
            paragraphs.append(losses(peers))
        versions = f"Versions: {', '.join(results['version'].dropna().unique())}."
        texts["peers"] = section("Beside peers", *paragraphs, versions)
    return texts


def losses(peers: pd.DataFrame) -> str:
    """Where a peer predicts better, and the verdict on the target for RMSE."""

    def winners(metric: str) -> str:
        won = peers[peers[metric] < peers[f"{metric}_ours"]]
        return ", ".join(won["peer"] + " on " + won["table"]) or "no peer"

    ratios = peers.groupby("table")["ratio"].max().dropna()
    return (
        f"jaxbnn loses in RMSE to {winners('rmse')}, and in NLL to {winners('nll')}. "
        f"Its RMSE is within the target of {LARGEST_RATIO} times the best peer's on "
        f"{(ratios <= LARGEST_RATIO).sum()} of {len(ratios)} tables."
    )


def beside_peers(peers: pd.DataFrame, ours: pd.DataFrame) -> pd.DataFrame:
    """By table and peer, its means and ours on the shared splits. With none, its own means."""
    rows = []
    paired = peers.merge(ours, "left", on=["table", "split"], suffixes=("", "_ours"))
    for (table, peer), fits in paired.groupby(["table", "method"], sort=False):
        finished = fits.dropna(subset="rmse")
        shared = finished.dropna(subset="rmse_ours")
        used = shared if len(shared) else finished
        means = used[[*METRICS, *(f"{metric}_ours" for metric in METRICS)]].mean()
        counts = {"splits": len(used), "unfinished": len(fits) - len(finished)}
        rows.append({"table": table, "peer": peer, **counts, **means})
    frame = pd.DataFrame(rows)
    return frame.assign(ratio=frame["rmse_ours"] / frame["rmse"]) if rows else frame


def targets(ours: pd.DataFrame) -> list[dict[str, str]]:
    """Each target with its verdict, which is provisional until all tables and splits are run."""
    means = ours.groupby("table", sort=False)[METRICS].mean()
    is_complete = len(ours) == sum(table.splits for table in TABLES.values())
    rows = []

    def add(target: str, values: pd.Series, is_met: pd.Series, most_misses: int = 0) -> None:
        misses = ", ".join(f"{table} {value:.4g}" for table, value in values[~is_met].items())
        verdict = "yes" if (~is_met).sum() <= most_misses else "no"
        if not len(values):
            verdict = "not run"
        elif verdict == "yes" and misses and is_met.sum() < len(TABLES) - most_misses:
            verdict = "undecided"
        elif not is_complete:
            verdict += ", so far"
        count = f"{is_met.sum()} of {len(is_met)}"
        rows.append({"target": target, "tables": count, "misses": misses, "met": verdict})

    for metric, least in LEAST_TABLES.items():
        published = [getattr(TABLES[table], f"published_{metric}") for table in means.index]
        rounded = means[metric].round(PUBLISHED_DECIMALS)
        target = f"{metric.upper()} as good as published, to 2 decimals, on {least} of 6 tables"
        add(target, rounded, rounded <= published, len(TABLES) - least)
    coverage = means["coverage"]
    add("90% intervals cover {} to {}".format(*COVERAGE), coverage, coverage.between(*COVERAGE))
    seconds = means["seconds"][means.index.isin(list(SECONDS))]
    limits = " and ".join(f"{limit} s on {table}" for table, limit in SECONDS.items())
    allowed = [ABOUT * SECONDS[table] for table in seconds.index]
    add(f"A fit takes {limits}, or up to {ABOUT} times that", seconds, seconds <= allowed)
    return rows


def _own_rows(ours: pd.DataFrame) -> list[dict[str, str]]:
    def with_error(values: pd.Series) -> str:
        return f"{values.mean():.4g}" + (f" ± {values.sem():.2g}" if len(values) > 1 else "")

    return [
        {
            "table": table,
            "splits": f"{len(fits)} of {TABLES[table].splits}",
            "RMSE ± s.e.": with_error(fits["rmse"]),
            "published RMSE": f"{TABLES[table].published_rmse:.{PUBLISHED_DECIMALS}f}",
            "NLL ± s.e.": with_error(fits["nll"]),
            "published NLL": f"{TABLES[table].published_nll:.{PUBLISHED_DECIMALS}f}",
            "coverage": f"{fits['coverage'].mean():.3f}",
            "fits that warn": f"{fits['warnings'].map(bool).sum()}",
            "seconds": f"{fits['seconds'].mean():.0f}",
        }
        for table, fits in ours.groupby("table", sort=False)
    ]


def _peer_rows(peers: pd.DataFrame) -> list[dict[str, str]]:
    def pair(row: dict, metric: str, style: str) -> str:
        values = row[metric], row[f"{metric}_ours"]
        return " / ".join(f"{value:{style}}" for value in values if pd.notna(value))

    return [
        {
            "table": row["table"],
            "peer": row["peer"],
            "splits": f"{row['splits']}"
            + f", {row['unfinished']} unfinished" * bool(row["unfinished"]),
            "RMSE": pair(row, "rmse", ".4g"),
            "NLL": pair(row, "nll", ".3f"),
            "coverage": pair(row, "coverage", ".3f"),
            "seconds": pair(row, "seconds", ".0f"),
            "our RMSE over its": f"{row['ratio']:.3f}" if pd.notna(row["ratio"]) else "",
        }
        for row in peers.to_dict("records")
    ]
