import sys

from splat.cli.main import main

sys.exit(main())
