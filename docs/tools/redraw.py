"""Run the tutorials, or those that are named, and keep the pictures that they draw.

python docs/tools/redraw.py [table] [rate] [batch]
"""

import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests/helpers"))
from documented import TUTORIALS, pictures, run

if __name__ == "__main__":
    matplotlib.use("agg")
    for page in [f"docs/tutorials/{name}.md" for name in sys.argv[1:]] or TUTORIALS:
        with TemporaryDirectory() as folder, chdir(folder):
            run(page)
            for picture in pictures(page):
                shutil.copyfile(picture.name, picture)
                print(f"Drew {picture}")
