"""Run the command line as `python -m bayeslin`."""

import sys

from bayeslin.cli.command import main

sys.exit(main())
