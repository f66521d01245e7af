"""The same as `tf-cardio eval`."""

import sys

from tf_cardio.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
