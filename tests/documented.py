"""Run an example as the manual prints it."""

import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def run_example(page, heading):
    """Run the first Python block under a heading, and return its variables."""
    text = (DOCS / page).read_text(encoding="utf-8")
    found = re.search(rf"^#+ {re.escape(heading)}\n.*?```python\n(.*?)```", text, re.M | re.S)
    variables = {}
    exec(compile(found[1], page, "exec"), variables)
    return variables
