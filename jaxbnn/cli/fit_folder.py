"""The folder of ``jaxbnn fit``: a posterior, its training rows, a report and a checkpoint."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from jaxbnn.cli.common import REPORT_NAME, warn
from jaxbnn.posterior.formats import FORMAT, POSTERIOR_NAME, ROWS_FORMAT, ROWS_NAME
from jaxbnn.support import storage
from jaxbnn.support.own_files import OwnFiles

if TYPE_CHECKING:
    from jaxbnn.posterior.posterior import Posterior

CHECKPOINT_NAME = "checkpoint"
FORMATS = {POSTERIOR_NAME: FORMAT, ROWS_NAME: ROWS_FORMAT}
UNLISTED_REPORT_END = b"Written by jaxbnn 0.1.0.</p>\n</body>\n</html>"


def own_files(folder: Path) -> OwnFiles:
    return OwnFiles(folder, _predates_list)


def check(folder: Path, overwrite: bool) -> None:
    """Fail before the fit's time is spent."""
    existing = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise ValueError(f"{existing} is not a folder that can be written to. Give another --out.")
    files = own_files(folder)
    has_checkpoint = any((folder / CHECKPOINT_NAME).glob("*-state-*"))  # It tells which fit it is.
    for name, kind in FORMATS.items():
        if storage.header(folder / name).get("format") != kind:
            files.check(name)
        elif not overwrite and (files.is_foreign(name) or not has_checkpoint):
            raise ValueError(
                f"{folder} already holds {name}. Give another --out, or pass --overwrite."
            )


def save(posterior: "Posterior", folder: Path, overwrite: bool) -> None:
    check(folder, overwrite)  # Hours may have passed.
    files, contents, path = own_files(folder), posterior.contents(), folder / POSTERIOR_NAME
    earlier = _details(path).get("summary", {})
    shared, rows = contents.without_rows().to_bytes(), contents.rows_to_bytes()
    storage.remove_partial_files(folder)
    files.write(ROWS_NAME, rows, mode_from=path)  # Whoever closed the posterior meant its rows.
    files.write(POSTERIOR_NAME, shared)
    # The summary tells the draws apart, whatever the format's version and the hardware.
    summaries = (own | {"kind": None} for own in (earlier, contents.details["summary"]))
    if len({json.dumps(own, sort_keys=True) for own in summaries}) == 1:
        return
    if files.is_foreign(REPORT_NAME):
        warn([f"{folder / REPORT_NAME} is left as it is. It is no report on this fit."])
    else:
        (folder / REPORT_NAME).unlink(missing_ok=True)


def _predates_list(path: Path) -> bool:
    if path.name == REPORT_NAME:
        return path.read_bytes().endswith(UNLISTED_REPORT_END)
    return "source" in _details(path).get("settings", {})


def _details(path: Path) -> dict:
    header = storage.header(path)
    return json.loads(header["details"]) if header.get("format") == FORMAT else {}
