"""Flagfiles, and their way into frozen settings."""

import dataclasses
import difflib
import glob
import re
import typing
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from absl import flags

import tf_cardio
from tf_cardio.core import storage
from tf_cardio.core.errors import CardioError
from tf_cardio.core.settings import Settings, absolute_path, flag_text
from tf_cardio.core.storage import Place, Url
from tf_cardio.experiments import table

_PACKAGE = Path(tf_cardio.__file__).parent
# A wheel has the folder inside the package, a checkout beside it.
FLAGS_DIR = _PACKAGE / "flags" if (_PACKAGE / "flags").is_dir() else _PACKAGE.parent / "flags"

_KINDS: dict[Any, str] = {str: "string", int: "integer", float: "float", bool: "bool"}

Given = dict[str, Any]
Fields = Collection[dataclasses.Field]


def expand(arguments: Sequence[str], parents: tuple[Place, ...] = ()) -> list[tuple[str, bool]]:
    """Replaces each --flagfile by its lines. Each comes with whether it serves several models.

    Unlike absl, this looks for the file beside the flagfile that names it and among the
    package's own, and reads what Windows editors save.
    """
    expanded, remaining = [], iter(arguments)
    is_shared = bool(parents) and _is_shared(parents[-1], arguments)
    for argument in remaining:
        name, has_value, value = argument.partition("=")
        if name not in ("--flagfile", "-flagfile"):
            expanded.append((argument, is_shared))
            continue
        path = _find(value if has_value else next(remaining, ""), parents)
        if path in parents:
            raise CardioError(f"The flagfile {path} includes itself; remove that line.")
        expanded += expand(_read(path), (*parents, path))
    return expanded


def _is_shared(path: Place, lines: Sequence[str]) -> bool:
    """One of the package's or a copy, or a flags.cfg of version 0.1, which had every flag."""
    is_all_in_one = {"--level_set_c1", "--tl_joint_code"} <= {line.split("=")[0] for line in lines}
    return is_all_in_one or list(lines) in map(_read, FLAGS_DIR.rglob(glob.escape(path.name)))


def _find(name: str, parents: tuple[Place, ...]) -> Place:
    given = storage.place(name).expanduser()
    folders = (*(p.parent for p in parents[-1:]), Path(), FLAGS_DIR.parent, FLAGS_DIR)
    is_absolute = isinstance(given, Url) or given.is_absolute()
    for path in [given] if is_absolute else [folder / str(given) for folder in folders]:
        if path.is_file():
            return path.resolve()
    raise CardioError(f"There is no flagfile '{name}'; check the path, or pick one in {FLAGS_DIR}.")


def _read(path: Place) -> list[str]:
    try:
        lines = path.read_bytes().decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise CardioError(f"The flagfile {path} is not UTF-8 text; save it as UTF-8.") from None
    arguments = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith(("#", "//")):
            continue
        match = re.fullmatch(r"""(--?\w+)(?:(?:\s*=\s*|\s+)(["']?)(.*?)\2)?(?:\s+#.*)?""", line)
        if not match:
            raise CardioError(f"Line {number} of {path} is not a flag; write it as --name=value.")
        arguments.append(match[1] if match[3] is None else f"{match[1]}={match[3]}")
    if not arguments:
        raise CardioError(f"The flagfile {path} has no flags; add some, or drop --flagfile.")
    return arguments


def parse(arguments: Sequence[str], fields: Fields) -> tuple[Given, list[str]]:
    """The values of the flags that were given, and the positional arguments.

    A flag from a file that serves several models is left out if --model has no use for it.
    """
    expanded = expand(arguments)
    given, positional = _parse([argument for argument, _ in expanded], fields)
    if table.FIELDS["model"] in fields:
        typed, _ = _parse([argument for argument, is_shared in expanded if not is_shared], fields)
        own = table.row_of(_implied(given)["model"]).settings.names()
        given = {name: value for name, value in given.items() if name in (*typed, *own)}
    return given, positional


def _parse(arguments: Sequence[str], fields: Fields) -> tuple[Given, list[str]]:
    values = flags.FlagValues()
    values.set_gnu_getopt()
    for field in fields:
        define = getattr(flags, f"DEFINE_{_KINDS.get(field.type, 'list')}")
        define(field.name, None, "", flag_values=values)
    try:
        positional = values(["", *arguments])[1:]
    except flags.UnrecognizedFlagError as error:
        close = difflib.get_close_matches(error.flagname, list(values), 1)
        remedy = f"did you mean --{close[0]}?" if close else "--help lists the flags."
        raise CardioError(f"There is no flag --{error.flagname}; {remedy}") from None
    except flags.Error as error:
        raise CardioError(f"{error}; --help says what each flag takes.") from None
    given = {}
    for field in fields:
        value = values[field.name].value
        if isinstance(value, list):
            try:
                value = tuple(map(typing.get_args(field.type)[0], value))
            except ValueError:
                raise CardioError(f"--{field.name} takes numbers with commas between.") from None
        if value is not None:
            given[field.name] = value
    return given, positional


def with_defaults(given: dict[str, Any]) -> Any:
    """Settings in which whatever was not given is as the model's own flagfile has it."""
    given = given | _implied(given)
    model = table.row_of(given["model"])
    presets = read_presets((given.get("init_from") and model.adapting) or model.flagfile)
    return table.new_settings(presets | given, optional=presets.keys() - given.keys())


def _implied(given: Given) -> Given:
    """The model, and whatever else --init_from settles."""
    implied = {"model": given.get("model", Settings.model)}
    if not given.get("init_from"):
        return implied
    from tf_cardio.experiments import folders

    origin = absolute_path(str(storage.place(given["init_from"]).expanduser()))
    # A run's own flags.cfg says everything, so it carries on even if its origin is gone.
    if "model" not in given or folders.has_record(storage.place(origin)):
        stored = folders.read_record(storage.place(origin)).settings
        implied = {name: getattr(stored, name) for name in ("model", *stored.names("inherited"))}
    for name in implied.keys() & given.keys():
        if given[name] != implied[name]:
            stated = flag_text(name, implied[name])
            raise CardioError(f"{origin} has {stated}, which can't change; drop --{name}.")
    return implied | {"init_from": origin}


def read_presets(*names: str) -> dict[str, Any]:
    """The values in the package's own flagfiles, named as in `short/cvae`. Later ones win."""
    lines = expand([f"--flagfile={FLAGS_DIR / name}.cfg" for name in names])
    return _parse([line for line, _ in lines], table.FIELDS.values())[0]


def load_settings(*arguments: str) -> Any:
    """Settings from flags: `load_settings("--flagfile=flags/cvae_123.cfg", "--steps=10")`."""
    return with_defaults(parse(arguments, table.FIELDS.values())[0])
