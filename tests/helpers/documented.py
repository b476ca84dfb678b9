"""The pages of the manual, and their examples as printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
GUIDE, TUTORIALS, REPORTS = (
    sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob(f"{folder}/*.md"))
    for folder in ("docs", "docs/tutorials", "benchmarks/reports")
)
PAGES = ["README.md", "CHANGELOG.md", *GUIDE, *TUTORIALS]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def examples(page):
    """The (language, code) of the Python blocks, and of a tutorial's `sh` blocks.

    Commands that need a cluster are marked `bash`. Blank lines in front of the code make a
    traceback point at its place in the page.
    """
    text, languages = read(page), ("python", "sh") if page in TUTORIALS else ("python",)
    return [
        (block[1], "\n" * text.count("\n", 0, block.start(2)) + block[2])
        for block in FENCED.finditer(text)
        if block[1] in languages
    ]


def run(page, **given):
    """Run the page's examples in turn in the current folder, and return their variables."""
    variables = {"__name__": __name__, **given}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for language, code in examples(page):
        if language == "sh":
            subprocess.run(["sh", "-ec", code], check=True, env=os.environ | {"PATH": path})
        else:
            exec(compile(code, ROOT / page, "exec"), variables)
    return variables


def links(page):
    """The (file, anchor) of each relative link. The anchor may be empty."""
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", read(page)))
    targets = re.findall(r"\]\(((?!\w+:)[^)#]*)#?([^)]*)\)", prose)
    own = ROOT / page
    return [(own.parent / file if file else own, anchor) for file, anchor in targets]


def pictures(page):
    return [file for file, _ in links(page) if file.suffix == ".png"]


def anchors(page):
    """Those that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", read(page)), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}
