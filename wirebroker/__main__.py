"""`python -m wirebroker`."""

import sys

from wirebroker.cli.main import main

sys.exit(main())
