"""Every setting and its default: a `ConfigDict` at the edge, frozen dataclasses inside."""

import dataclasses
import difflib
import os
import runpy
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta

from esim_jax.errors import EsimError, UnknownSettingError, brief

if TYPE_CHECKING:  # `load_encoder` reads a saved config without it
    from ml_collections import ConfigDict

DATA_FILES = ("data.train", "data.dev", "data.test")  # each takes several files, one a line
PATHS = (*DATA_FILES, "data.archive", "vectors.path", "train.init_from")

Encoder = Literal["lstm", "feedforward"]
Attention = Literal["both", "premise", "hypothesis"]
Enhancement = Literal["full", "concatenate"]
Pooling = Literal["mean_max", "sum"]
Criterion = Literal["accuracy", "macro_f1", "roc_auc", "map", "mrr", "top_1", "top_5"]

# A description ends the sentence "it must be".
Count = Annotated[int, Meta(ge=0, description="a whole number, at least 0")]
Size = Annotated[int, Meta(ge=1, description="a whole number, at least 1")]
Length = Annotated[int, Meta(ge=1, le=2000, description="a whole number from 1 to 2,000")]
Seed = Annotated[int, Meta(ge=0, lt=2**32, description="a whole number, at least 0, below 2³²")]
Positive = Annotated[float, Meta(ge=1e-12, le=1e308, description="a number, at least 1e-12")]
Temperature = Annotated[float, Meta(ge=0.01, le=1e308, description="a number, at least 0.01")]
Weight = Annotated[float, Meta(ge=0, le=100, description="a number from 0 to 100")]
Share = Annotated[float, Meta(ge=0, le=1, description="a number, at least 0 and at most 1")]
Rate = Annotated[float, Meta(ge=0, lt=1, description="a number, at least 0 and below 1")]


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
    cut_scores: str = ""
    class_names: Literal["auto", "no"] = "auto"
    part: str = ""


@dataclass(frozen=True, kw_only=True)
class DataConfig(FileConfig):
    name: Literal["", "snli", "multi_nli", "synthetic"] = ""
    archive: str = ""
    train: str = ""
    dev: str = ""
    test: str = ""
    tokenizer: Literal["default", "whitespace", "scripts"] = "default"
    min_count: Size = 1
    max_tokens: Length = 500
    follow_splits: bool = True
    holdout: Literal["premise", "sentence"] = "premise"
    positive_label: str = ""
    implied_labels: bool = False


@dataclass(frozen=True, kw_only=True)
class VectorsConfig:
    path: str = ""
    max_words: Count = 0
    width: Count = 0


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    embedding: Literal["dual", "single"] = "dual"
    embedding_size: Size = 300
    hidden_size: Size = 300
    dropout: Rate = 0.5
    trees: Literal["none", "parse", "full"] = "none"
    encoder: Encoder = "lstm"
    attention: Attention = "both"
    enhancement: Enhancement = "full"
    composition: Encoder = "lstm"
    pooling: Pooling = "mean_max"
    exact_match: bool = False
    soft_match: bool = False
    rarity: bool = False
    symmetric: bool = False
    overlap_weight: Weight = 0.0

    def __post_init__(self) -> None:
        if self.symmetric and self.attention != "both":
            raise EsimError("model.symmetric needs model.attention=both")

    @property
    def has_match_features(self) -> bool:
        return self.exact_match or self.soft_match or self.rarity or self.overlap_weight > 0

    @property
    def markers(self) -> bool:
        """Whether sentences get start and end tokens."""
        return self.embedding == "single" and self.trees == "none"


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    batch_size: Size = 32
    learning_rate: Positive = 4e-4
    warmup_steps: Count = 0
    decay_epochs: Count = 0
    decay_steps: Count = 0
    clip_norm: Positive = 10.0
    epochs: Size = 64
    max_steps: Count = 0
    patience: Size = 5
    select_by: Criterion = "accuracy"
    negatives: Count = 0
    class_weights: Literal["equal", "balanced"] = "equal"
    choose_threshold: bool = False
    dtype: Literal["float32", "bfloat16"] = "float32"
    init_from: str = ""
    teacher_weight: Share = 0.5
    temperature: Temperature = 2.0
    checkpoint_every: Size = 2000
    checkpoint_seconds: Count = 0
    log_every: Size = 50
    profile_steps: Count = 0


@dataclass(frozen=True, kw_only=True)
class Config:
    seed: Seed = 0
    data: DataConfig = field(default_factory=DataConfig)
    vectors: VectorsConfig = field(default_factory=VectorsConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    train: TrainConfig = field(default_factory=TrainConfig)


def default_config() -> "ConfigDict":
    """The defaults: the published recipe, without data or vectors. Unknown keys are refused."""
    from ml_collections import ConfigDict

    # `freeze` checks the types, and takes a path or a list of files where a string is expected.
    return ConfigDict(dataclasses.asdict(Config()), type_safe=False).lock()


def load_config(name: str | Path) -> "ConfigDict":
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
    if not isinstance(config, type(default_config())):
        raise EsimError(f"{path}: get_config() must return a ConfigDict")
    return config


def _shipped_configs() -> dict[str, Path]:
    package = Path(__file__).parent
    installed = package / "configs"
    folder = installed if installed.is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def flatten(config: Any) -> dict[str, Any]:
    """Settings by their dotted keys."""
    flat: dict[str, Any] = {}
    values = dataclasses.asdict(config) if isinstance(config, Config) else config
    for name, value in values.items():
        if hasattr(value, "items"):
            flat |= {f"{name}.{key}": inner for key, inner in flatten(value).items()}
        else:
            flat[name] = value
    return flat


def freeze(config: Any, overrides: Mapping[str, Any] | None = None) -> Config:
    """Check every key and value of a config, or of the one that a name or path stands for.

    Overrides have dotted keys, and may give numbers as text.
    """
    given = load_config(Path(config)) if isinstance(config, str | os.PathLike) else config
    values = flatten(given) | flatten(overrides or {})
    known = flatten(Config())
    for key in values.keys() - known.keys():
        close = difflib.get_close_matches(key, known, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(known)}"
        raise UnknownSettingError(f"unknown config key {key}; {hint}")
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


def _checked(key: str, value: Any, setting: Any) -> Any:
    try:
        if setting.type is bool:
            return msgspec.convert(str(value), bool, strict=False)
        # Python reads the numbers that come as text: msgspec takes only JSON's, and not ".5".
        several = key in DATA_FILES and isinstance(value, list | tuple)
        texts = map(os.fspath, value if several else [value])
        plain = "\n".join(texts) if isinstance(setting.default, str) else value
        return msgspec.convert(type(setting.default)(str(plain)), setting.type)
    except (TypeError, ValueError):
        unheard_of = typing.get_origin(setting.type) is Literal and isinstance(value, str)
        kind = UnknownSettingError if unheard_of else EsimError
        raise kind(f"{key} is {value!r}; {_advice(setting.type)}") from None


def _advice(kind: Any) -> str:
    if typing.get_origin(kind) is Literal:
        return f"choose from {', '.join(filter(None, typing.get_args(kind)))}"
    plain = {str: "text", bool: "true or false"}
    return f"it must be {plain.get(kind) or kind.__metadata__[0].description}"


def check_choices(options: Any) -> None:
    """Refuse a dataclass if a `Literal` field has some other value."""
    for option in dataclasses.fields(options):
        value, kind = getattr(options, option.name, None), option.type
        if typing.get_origin(kind) is Literal and value not in typing.get_args(kind):
            raise ValueError(f"{option.name} is {value!r}; {_advice(kind)}")
