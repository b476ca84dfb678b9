"""The pages of the manual, and their examples as printed."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
REPORTS = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("benchmarks/reports/*.md"))
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def examples(page):
    """The page's Python blocks, compiled so that a traceback points at their lines."""
    text = read(page)
    return [
        compile("\n" * text.count("\n", 0, block.start(2)) + block[2], ROOT / page, "exec")
        for block in FENCED.finditer(text)
        if block[1] == "python"
    ]


def run(page, **given):
    """Run the page's examples in turn, and return the variables after each."""
    variables, after = {"__name__": __name__, **given}, []
    for example in examples(page):
        exec(example, variables)
        after.append(dict(variables))
    return after


def links(page):
    """The (file, anchor) of each relative link. The anchor may be empty."""
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", read(page)))
    targets = re.findall(r"\]\(((?!\w+:)[^)#]*)#?([^)]*)\)", prose)
    own = ROOT / page
    return [(own.parent / file if file else own, anchor) for file, anchor in targets]


def anchors(page):
    """Those that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", read(page)), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}
