"""The same as `srvp evaluate`."""

import sys

from srvp_jax.commands import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
