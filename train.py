"""The same as `srvp train`."""

import sys

from srvp_jax.commands import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
