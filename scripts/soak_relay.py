"""The relay's soak tests. Each stays on this machine, prints its measurements and fails if one is out of bounds.

    python scripts/soak_relay.py              # all of them: about 45 minutes
    python scripts/soak_relay.py -k congested # some, chosen as in pytest

It needs a checkout with the `dev` extra, and root for the network namespaces. docs/reliability.md has the results.
"""

import sys
from pathlib import Path

import pytest

if __name__ == "__main__":
    soaks = sorted(map(str, (Path(__file__).parents[1] / "tests" / "soak").glob("soak_*.py")))
    sys.exit(pytest.main([*soaks, "--capture=no", "--verbose", *sys.argv[1:]]))
