"""The same as `splat train`."""

import sys

from splat.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
