"""Every setting and its default: a `ConfigDict` at the edge, frozen dataclasses inside."""

import dataclasses
import difflib
import math
import runpy
import typing
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ml_collections import ConfigDict

from esim_jax.errors import EsimError, brief


def _number(
    default: float, at_least: float, below: float = math.inf, at_most: float = math.inf
) -> Any:
    return field(default=default, metadata={"range": (at_least, below, at_most)})


@dataclass(frozen=True, kw_only=True)
class FileConfig:
    """What a file of pairs may not make plain."""

    columns: str = ""
    header: Literal["auto", "yes", "no"] = "auto"
    separator: str = ""
    quoting: Literal["auto", "csv", "none"] = "auto"
    encoding: str = ""
    ignore_labels: str = ""
    map_labels: str = ""


@dataclass(frozen=True, kw_only=True)
class DataConfig(FileConfig):
    name: Literal["", "snli", "multi_nli", "synthetic"] = ""
    archive: str = ""
    train: str = ""
    dev: str = ""
    test: str = ""
    tokenizer: Literal["default", "whitespace"] = "default"
    min_count: int = _number(1, at_least=1)


@dataclass(frozen=True, kw_only=True)
class VectorsConfig:
    path: str = ""
    max_words: int = _number(0, at_least=0)


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    embedding: Literal["dual", "single"] = "dual"
    embedding_size: int = _number(300, at_least=1)
    hidden_size: int = _number(300, at_least=1)
    dropout: float = _number(0.5, at_least=0, below=1)
    trees: Literal["none", "parse", "full"] = "none"
    encoder: Literal["lstm", "feedforward"] = "lstm"
    attention: Literal["both", "premise", "hypothesis"] = "both"
    enhancement: Literal["full", "concatenate"] = "full"
    composition: Literal["lstm", "feedforward"] = "lstm"
    pooling: Literal["mean_max", "sum"] = "mean_max"

    @property
    def markers(self) -> bool:
        """Whether sentences get start and end tokens."""
        return self.embedding == "single" and self.trees == "none"


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    batch_size: int = _number(32, at_least=1)
    learning_rate: float = _number(4e-4, at_least=1e-12)
    warmup_steps: int = _number(0, at_least=0)
    decay_epochs: int = _number(0, at_least=0)
    clip_norm: float = _number(10.0, at_least=1e-12)
    epochs: int = _number(64, at_least=1)
    max_steps: int = _number(0, at_least=0)
    patience: int = _number(5, at_least=1)
    select_by: Literal["accuracy", "macro_f1"] = "accuracy"
    dtype: Literal["float32", "bfloat16"] = "float32"
    init_from: str = ""
    teacher_weight: float = _number(0.5, at_least=0, at_most=1)
    temperature: float = _number(2.0, at_least=0.01)
    checkpoint_every: int = _number(2000, at_least=1)
    log_every: int = _number(50, at_least=1)
    profile_steps: int = _number(0, at_least=0)


@dataclass(frozen=True, kw_only=True)
class Config:
    seed: int = _number(0, at_least=0, below=2**32)
    data: DataConfig = field(default_factory=DataConfig)
    vectors: VectorsConfig = field(default_factory=VectorsConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    train: TrainConfig = field(default_factory=TrainConfig)


def default_config() -> ConfigDict:
    """The defaults: the published recipe, without data or vectors. Unknown keys are refused."""
    return ConfigDict(dataclasses.asdict(Config())).lock()


def load_config(name: str | Path) -> ConfigDict:
    """Run a config file, given by its path or by the name of a shipped one, such as `snli`."""
    shipped = _shipped_configs()
    path = Path(name) if Path(name).is_file() else shipped.get(str(name))
    if path is None:
        raise EsimError(f"no config {name}: give a file, or one of {', '.join(shipped)}")
    try:
        config = runpy.run_path(str(path))["get_config"]()
    except Exception as error:
        cause = "it defines no get_config()" if error.args == ("get_config",) else brief(error)
        raise EsimError(f"{path} is not a working config: {cause}") from error
    if not isinstance(config, ConfigDict):
        raise EsimError(f"{path}: get_config() must return a ConfigDict")
    return config


def _shipped_configs() -> dict[str, Path]:
    package = Path(__file__).parent
    installed = package / "configs"
    folder = installed if installed.is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def flatten(config: Config | ConfigDict | Mapping[str, Any]) -> dict[str, Any]:
    """Settings by their dotted keys."""

    def walk(prefix: str, values: Any) -> Iterator[tuple[str, Any]]:
        for name, value in values.items():
            if isinstance(value, ConfigDict | Mapping):
                yield from walk(f"{prefix}{name}.", value)
            else:
                yield prefix + name, value

    return dict(walk("", dataclasses.asdict(config) if isinstance(config, Config) else config))


def freeze(
    config: Config | ConfigDict | Mapping[str, Any], overrides: Mapping[str, Any] | None = None
) -> Config:
    """Check every key and value. Overrides have dotted keys, and may give numbers as text."""
    values = flatten(config) | dict(overrides or {})
    known = flatten(Config())
    for key in values.keys() - known.keys():
        close = difflib.get_close_matches(key, known, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(known)}"
        raise EsimError(f"unknown config key {key}; {hint}")
    return _section(Config, "", values)


def _section(kind: Any, prefix: str, values: Mapping[str, Any]) -> Any:
    settings = {}
    for setting in dataclasses.fields(kind):
        key = prefix + setting.name
        if dataclasses.is_dataclass(setting.type):
            settings[setting.name] = _section(setting.type, f"{key}.", values)
        elif key in values:
            settings[setting.name] = _checked(key, values[key], setting)
    return kind(**settings)


def _checked(key: str, value: Any, setting: dataclasses.Field[Any]) -> Any:
    if choices := typing.get_args(setting.type):
        if value not in choices:
            raise EsimError(f"{key} is {value!r}; choose from {', '.join(filter(None, choices))}")
        return value
    if setting.type is str:
        if not isinstance(value, str | Path):
            raise EsimError(f"{key} is {value!r}; it must be text")
        return str(value)
    whole = setting.type is int
    try:
        number = int(str(value)) if whole else float(value)
    except (TypeError, ValueError):
        raise EsimError(f"{key} is {value!r}; it must be a {'whole ' * whole}number") from None
    at_least, below, at_most = setting.metadata["range"]
    if not at_least <= number < below or number > at_most:
        upper = f" and below {below}" if below < math.inf else ""
        upper += f" and at most {at_most}" if at_most < math.inf else ""
        raise EsimError(f"{key} is {value}; it must be at least {at_least}{upper}")
    return number
