"""The parts of `uncertainty.py`. Each has `run(bench)`, which returns its Markdown."""
