"""The same as `splat render`."""

import sys

from splat.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["render", *sys.argv[1:]]))
