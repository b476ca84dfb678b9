"""MkDocs hooks that bring in the files outside docs/, and the commands' help.

Pages link to each other by their places in the repository, so that they read well there too.
"""

import os
import posixpath
import re
import subprocess
import sys
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[2]
OUTSIDE = {  # By their places in the site.
    "index.md": ROOT / "README.md",
    **{name: ROOT / name for name in ("CHANGELOG.md", "CITATION.cff", "LICENSE")},
    "examples/fit.sbatch": ROOT / "examples/fit.sbatch",
    **{f"reports/{path.name}": path for path in ROOT.glob("benchmarks/reports/*")},
}
LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")
HELP = re.compile(r"<!-- help: (\w+) -->")


def on_files(files, config):
    for place, path in OUTSIDE.items():
        files.append(File.generated(config, place, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, page, config, files):
    places = {Path(file.abs_src_path).resolve(): file.src_uri for file in files}

    def relink(link):
        place = places.get((Path(page.file.abs_src_path).parent / link[0]).resolve())
        folder = posixpath.dirname(page.file.src_uri) or "."
        return posixpath.relpath(place, folder) if place else link[0]

    return HELP.sub(command_help, LINK.sub(relink, markdown))


def command_help(marker):
    command = [sys.executable, "-m", "jaxbnn", marker[1], "--help"]
    text = subprocess.check_output(command, text=True, env=os.environ | {"COLUMNS": "90"})
    return f"```text\n{text}```"
