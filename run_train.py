"""The same as `tf-cardio train`."""

import sys

from tf_cardio.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
