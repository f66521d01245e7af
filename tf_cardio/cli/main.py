"""The `tf-cardio` command."""

import gc
import os
import sys
import textwrap
from collections.abc import Sequence

import tf_cardio
from tf_cardio.cli.commands import COMMANDS, Command
from tf_cardio.core import storage
from tf_cardio.core.errors import CardioError
from tf_cardio.core.settings import TrainingSettings, flag_text
from tf_cardio.experiments import flagfiles, table

_HELP = {"--help", "-h", "-help", "--helpfull", "--helpshort"}
USAGE_ERROR = 2
# What may be a URL, besides any model's folder.
_URLS = {"eval": "--output_dir", "export": "--output_dir", "compare": "arguments"}


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status. A user's mistake is one line on stderr."""
    # The matrices here are small, and BLAS's idle threads spin on the cores that TensorFlow needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    name, *rest = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in _HELP or name == "--version":
        print(_overview() if name in _HELP else f"tf-cardio {tf_cardio.__version__}")
        return 0
    if name not in COMMANDS:
        return _fail(f"There is no command '{name}'; use {', '.join(COMMANDS)}.", USAGE_ERROR)
    command = COMMANDS[name]
    if _HELP & set(rest):
        print(_help(name, command))
        return 0
    try:
        given, positional = flagfiles.parse(rest, command.fields)
        _refuse_urls(name, given, positional)
        options = command.read_options(given, positional)
    except CardioError as error:
        return _fail(str(error), USAGE_ERROR)
    except OSError as error:
        return _fail_to_reach(error)
    try:
        return command.run(options, command.settings_in(given), positional) or 0
    except CardioError as error:
        return _fail(str(error), error.exit_status)
    except OSError as error:
        return _fail_to_reach(error)
    except KeyboardInterrupt:
        return _fail("Stopped; run the same command to carry on.", 130)


def run() -> None:
    """The program. Collecting TensorFlow's million objects would cost a second, to no end."""
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def _refuse_urls(command: str, given: flagfiles.Given, positional: list[str]) -> None:
    paths = [(f"--{name}", value) for name, value in given.items() if name.endswith("_dir")]
    for role, value in (*paths, *(("arguments", value) for value in positional)):
        if role not in ("--model_dir", "--long_axis_dir", _URLS.get(command)):
            storage.local(value, "" if role == "arguments" else f"{role}=")


def _fail(message: str, status: int) -> int:
    print("tf-cardio:", *message.split(), file=sys.stderr)
    return status


def _fail_to_reach(error: OSError) -> int:
    place = f"{error.filename}: " if error.filename else ""
    return _fail(f"{place}{error.strerror or error}; check the path, its rights and the disk.", 1)


def _overview() -> str:
    lines = [f"  {name:<13}{command.summary}" for name, command in COMMANDS.items()]
    return "\n".join(["usage: tf-cardio COMMAND [flags]\n", *lines, "\nEach command has --help."])


def _help(name: str, command: Command) -> str:
    lines = [f"usage: tf-cardio {name} {command.usage}", "", command.summary, ""]
    models = [flagfiles.with_defaults({"model": model}) for model in table.MODELS]
    for field in command.fields:
        users = [vars(model) for model in models if field.name in model.names()]
        defaults = {flag_text(field.name, user[field.name]) for user in users}
        head, text = flag_text(field.name, field.default), field.metadata["help"]
        if users:
            head = min(defaults) if len(defaults) == 1 and name == "train" else f"--{field.name}"
        if choices := field.metadata.get("choices", table.MODELS if field.name == "model" else ()):
            text += f" One of {', '.join(choices)}."
        if users and field.name not in TrainingSettings.names():
            text += f" For {', '.join(user['model'] for user in users)}."
        lines += [f"  {head}", textwrap.indent(textwrap.fill(text, 90), " " * 6)]
    return "\n".join([*lines, "  --flagfile=FILE", "      Flags, one a line. Later flags win."])
