"""The parts of `speed.py`. Each has `report(bench)`, which returns Markdown."""
