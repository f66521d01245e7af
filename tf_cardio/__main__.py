"""`python -m tf_cardio` is `tf-cardio`."""

from tf_cardio.cli.main import run

run()
