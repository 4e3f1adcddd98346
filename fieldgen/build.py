"""`python -m fieldgen.build`, the same as `fieldgen build`."""

import sys

from fieldgen.cli import main

if __name__ == "__main__":
    raise SystemExit(main(["build", *sys.argv[1:]]))
