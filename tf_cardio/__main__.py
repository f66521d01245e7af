"""`python -m tf_cardio` is `tf-cardio`."""

import sys

from tf_cardio.cli.main import main

sys.exit(main())
