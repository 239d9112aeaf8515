"""Lets `python -m fitproof` run the command line."""

import sys

from fitproof.cli import main

sys.exit(main())
