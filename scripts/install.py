"""python3 scripts/install.py --help. Any Python can read this file, so an old one gets a plain refusal."""

import platform
import sys

if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("Error: edge-heron needs Python 3.10 or later, and this is " + platform.python_version())
    from installer.main import main

    sys.exit(main())
