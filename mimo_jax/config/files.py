"""Config files, and overrides as they are typed on a command line."""

import runpy
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from mimo_jax.config.fields import field_type, updated
from mimo_jax.errors import UsageError, unknown

_PACKAGE = Path(__file__).parents[1]
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def shipped(folder: str) -> dict[str, Path]:
    """A wheel holds `configs/` and `experiments/` inside the package, a checkout beside it."""
    root = _PACKAGE if (_PACKAGE / folder).is_dir() else _PACKAGE.parent
    return {path.stem: path for path in (root / folder).glob("[!_]*.py")}


def execute(path: Path, function: str | None = None) -> Any:
    """Runs a user's Python file, and then a function of it if it has that."""
    try:
        return runpy.run_path(str(path)).get(function or "", lambda: None)()
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = "".join(f", line {frame.lineno}" for frame in frames if frame.filename == str(path))
        raise UsageError(f"{path}{lines}: {type(error).__name__}: {error}") from error


def load(name: str | Path, folder: str = "configs") -> ConfigDict:
    """Runs `get_config()` from a file, given by path or as the name of a shipped one."""
    path = Path(name).expanduser()
    if not path.is_file():
        known = shipped("configs") | shipped("experiments")
        if path.stem not in known or path.parent.name not in ("", "configs", "experiments"):
            raise unknown("config file", str(name).removeprefix(f"{folder}/"), shipped(folder))
        path = known[path.stem]
    config = execute(path, "get_config")
    if not isinstance(config, ConfigDict):
        raise UsageError(f"{path} must define get_config(), which returns a ConfigDict.")
    return config


def overridden(config: ConfigDict, overrides: Mapping[str, str]) -> ConfigDict:
    values = {
        field: parse(field, text, field_type(config, field)) for field, text in overrides.items()
    }
    return updated(config, values)


def parse(field: str, text: str, kind: type) -> Any:
    """`None` unsets a field. A tuple is numbers between commas, with or without brackets."""
    if text == "None":
        return None
    if kind is tuple:
        return tuple(parse(field, item, float) for item in items(text))
    try:
        return _BOOLEANS[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise UsageError(f"{field} must be {wanted}, not {text!r}.") from None


def items(text: str) -> list[str]:
    return [item.strip(" '\"") for item in text.strip(" ()[]").split(",") if item.strip()]
