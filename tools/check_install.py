"""Install the last commit as a user would, away from the checkout, and run the demo.

python tools/check_install.py [--python PYTHON]... [--extra NAME]... [--git]

Each Python and extra gets an environment of its own. The package comes from a wheel, or with
--git from the repository's URL.
"""

import argparse
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

REPOSITORY = f"git+{Path(__file__).resolve().parents[1].as_uri()}"
MODULES = {"faiss": "ssdb_faiss.factory", "dask": "distributed", "s3": "s3fs", "plot": "matplotlib"}


def check(python: str, extra: str | None, source: str) -> None:
    with tempfile.TemporaryDirectory() as folder:

        def run(program: str, *args: str) -> None:
            subprocess.run([Path(folder, "env", "bin", program), *args], cwd=folder, check=True)

        subprocess.run([python, "-m", "venv", Path(folder, "env")], check=True)
        run("python", "--version")
        print(f"Extra: {extra or 'none'}", flush=True)
        run("pip", "install", "--quiet", f"ssbss[{extra}] @ {source}" if extra else source)
        if extra:
            run("python", "-c", f"import {MODULES[extra]}")
        run("ssbss", "demo")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", action="append")
    parser.add_argument("--extra", action="append", choices=MODULES)
    parser.add_argument("--git", action="store_true")
    args = parser.parse_args()
    if args.git and args.extra:
        parser.error("extras are checked on the wheel")
    with tempfile.TemporaryDirectory() as folder:
        source = REPOSITORY
        if not args.git:
            build = "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, REPOSITORY
            subprocess.run([sys.executable, *build], check=True)
            source = next(Path(folder).glob("*.whl")).as_uri()
        for python, extra in product(args.python or [sys.executable], args.extra or [None]):
            check(python, extra, source)


if __name__ == "__main__":
    main()
