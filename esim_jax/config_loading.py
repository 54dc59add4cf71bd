"""Load a config file, apply overrides, and check the result.

Users edit a `ConfigDict`, and the package reads a frozen `Config`. In a `ConfigDict` and in
`config.json`, several files are one string with a line for each.
"""

import contextlib
import dataclasses
import difflib
import json
import os
import re
import runpy
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import msgspec

from esim_jax.config import AUTO, AUTO_KEYS, DATA_FILE_KEYS, OTHER_KEYS, Config, Files
from esim_jax.errors import EsimError, UnknownSettingError, brief
from esim_jax.io import PathLike

if TYPE_CHECKING:  # `load_encoder` reads a saved config without this library
    from ml_collections import ConfigDict

_LOCKED_KEY = re.compile(r'Key "(\w+)" does not exist and cannot be added')

ConfigLike: TypeAlias = "Config | ConfigDict | Mapping[str, Any] | PathLike"


def default_config() -> "ConfigDict":
    """Return the default config: the published recipe, without data or vectors.

    Returns:
        A locked `ConfigDict`, which refuses unknown keys, except under `network`.

    Example:
        >>> config = esim_jax.default_config()
        >>> config.model.hidden_size
        300
    """
    from ml_collections import ConfigDict

    # `freeze` checks the types, and takes a path or a list of files where a string is expected.
    config = ConfigDict(to_dict(Config()), type_safe=False).lock()
    config.network.unlock()
    return config


def load_config(name: str | Path) -> "ConfigDict":
    """Run a config file and return its config.

    Args:
        name: A shipped config's name, such as `snli`, or a Python file with `get_config()`.

    Returns:
        A `ConfigDict` to change and pass to `train` or `fit`.

    Raises:
        EsimError: If there is no such config, or its file fails.

    Example:
        >>> config = esim_jax.load_config("snli")
        >>> config.data.name
        'snli'
    """
    if Path(name).is_file():
        return _run_config_file(Path(name))
    return load_shipped_config(str(name))


def load_network(path: PathLike) -> type:
    """Run a config file, and return the class that it defines as `Network`."""
    network = network_in(path)
    if not network:
        raise EsimError(f"{path} must be a Python file that defines Network, a subclass of ESIM")
    return network


def network_in(config: ConfigLike) -> type | None:
    """Return the `Network` of a config file, if the config is one and defines it."""
    return _defined_in(config).get("Network")


def optimizer_in(config: ConfigLike) -> Any:
    """Return the `get_optimizer` of a config file, if the config is one and defines it."""
    return _defined_in(config).get("get_optimizer")


def _defined_in(config: ConfigLike) -> dict[str, Any]:
    is_file = isinstance(config, str | os.PathLike) and Path(config).is_file()
    return _run_file(Path(config)) if is_file else {}  # type: ignore[arg-type]


def load_shipped_config(name: str) -> "ConfigDict":
    """Return a shipped config, even if the current folder has a file of that name."""
    package = Path(__file__).parent
    installed = package / "configs"
    folder = installed if installed.is_dir() else package.parent / "configs"
    shipped = {path.stem: path for path in sorted(folder.glob("*.py"))}
    if name not in shipped:
        raise EsimError(f"no config {name}: give a file, or one of {', '.join(shipped)}")
    return _run_config_file(shipped[name])


def _run_config_file(path: Path) -> "ConfigDict":
    from ml_collections import ConfigDict

    defined = _run_file(path)
    if "get_config" not in defined:
        raise EsimError(f"{path} is not a working config: it defines no get_config()")
    with _blaming(path):
        config = defined["get_config"]()
    if not isinstance(config, ConfigDict):
        raise EsimError(f"{path}: get_config() must return a ConfigDict")
    return config


def _run_file(path: Path) -> dict[str, Any]:
    with _blaming(path):
        return runpy.run_path(str(path))


@contextlib.contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        unknown = _LOCKED_KEY.search(str(error))
        cause = _unknown_key(unknown[1]) if unknown else brief(error)
        raise EsimError(f"{path} is not a working config: {cause}") from error


def _unknown_key(key: str) -> str:
    """Return the message for a key that there is not. A config file gives only its last part."""
    for old, advice in OTHER_KEYS.items():
        if key in (old, old.partition(".")[2]):
            return f"there is no config key {old} any more; {advice}"
    known = {name if "." in key else name.rpartition(".")[2]: name for name in flatten(Config())}
    close = difflib.get_close_matches(key, known, n=1, cutoff=0.8)
    if close:
        return f"unknown config key {key}; did you mean {known[close[0]]}?"
    return (
        f"unknown config key {key}; esim train --help lists them. For another optimiser, or weight "
        "decay, define get_optimizer(config) in a config file. A setting of your own Network goes "
        'under config.network. See "Your own idea" in docs/paper.md'
    )


def to_dict(config: Config) -> dict[str, Any]:
    """Return a config as nested dicts, in the form that `config.json` has."""
    values = dataclasses.asdict(config)
    for key in values.pop("auto"):
        section, name = key.split(".")
        values[section][name] = AUTO
    for split in "train", "dev", "test":
        values["data"][split] = "\n".join(values["data"][split])
    return values


def flatten(config: "Config | ConfigDict | Mapping[str, Any]") -> dict[str, Any]:
    """Return a config's values by their dotted keys, such as `train.epochs`."""
    values = to_dict(config) if isinstance(config, Config) else config
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if hasattr(value, "items"):
            flat |= {f"{name}.{key}": inner for key, inner in flatten(value).items()}
        else:
            flat[name] = value
    return flat


def freeze(config: ConfigLike, overrides: Mapping[str, Any] | None = None) -> Config:
    """Check every key and value of a config, and return it frozen.

    Args:
        config: A config, or the name or path of one.
        overrides: Changes by dotted key. Numbers may be given as text.
    """
    if isinstance(config, str | os.PathLike):
        config = load_config(Path(config))
    values = flatten(config) | flatten(overrides or {})
    own = {key: values.pop(key) for key in list(values) if key.startswith("network.")}
    for key in values.keys() - flatten(Config()).keys():
        raise UnknownSettingError(_unknown_key(key))
    auto = frozenset(key for key in AUTO_KEYS if values.get(key) == AUTO)
    frozen: Config = _build_section(Config, "", {k: v for k, v in values.items() if k not in auto})
    network = {key.removeprefix("network."): _as_saved(key, value) for key, value in own.items()}
    return dataclasses.replace(frozen, auto=auto, network=network)


def _as_saved(key: str, value: Any) -> Any:
    """Return a value as it would come back from `config.json`."""
    try:
        return json.loads(json.dumps(value))
    except TypeError:
        raise EsimError(
            f"{key} is {value!r:.60}, which cannot be saved; give a number, text or a tuple"
        ) from None


def _build_section(section: Any, prefix: str, values: Mapping[str, Any]) -> Any:
    settings = {}
    for field in dataclasses.fields(section):
        key = prefix + field.name
        if dataclasses.is_dataclass(field.type):
            settings[field.name] = _build_section(field.type, f"{key}.", values)
        elif key in values:
            settings[field.name] = _convert(key, values[key], field)
    return section(**settings)


def _convert(key: str, value: Any, field: dataclasses.Field[Any]) -> Any:
    """Convert a value to its field's type, or raise an error that says what the key takes."""
    try:
        if key in DATA_FILE_KEYS:
            return _file_names(value)
        if field.type is bool:
            return msgspec.convert(str(value), bool, strict=False)
        if isinstance(field.default, str):
            return msgspec.convert(os.fspath(value), field.type)
        # Python parses numbers that come as text, since msgspec refuses forms such as ".5".
        number = int(str(value)) if isinstance(field.default, int) else float(str(value))
        return msgspec.convert(number, field.type)
    except (TypeError, ValueError):
        is_new_choice = typing.get_origin(field.type) is Literal and isinstance(value, str)
        error = UnknownSettingError if is_new_choice else EsimError
        raise error(f"{key} is {value!r}; {_expected(field.type)}") from None


def _file_names(value: Any) -> Files:
    paths = value if isinstance(value, list | tuple) else [value]
    return tuple(name for path in paths for name in os.fspath(path).split("\n") if name)


def _expected(annotation: Any) -> str:
    if typing.get_origin(annotation) is Literal:
        return f"choose from {', '.join(filter(None, typing.get_args(annotation)))}"
    simple = {str: "text", bool: "true or false", Files: "a path, or a list of paths"}
    return f"it must be {simple.get(annotation) or annotation.__metadata__[0].description}"
