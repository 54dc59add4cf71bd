"""Every config key, with its default and its meaning. `config_loading.py` reads and checks them."""

import dataclasses
import typing
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from msgspec import Meta

from esim_jax.errors import EsimError

# A config file may give these keys as "auto". `training/auto.py` then lets the data decide.
AUTO = "auto"
AUTO_KEYS = (
    "vectors.path", "model.embedding", "model.embedding_size", "model.hidden_size",
    "model.dropout", "model.exact_match", "model.soft_match", "model.rarity",
    "model.overlap_weight", "data.min_count",
    "train.init_from", "train.batch_size", "train.learning_rate", "train.epochs",
    "train.min_steps", "train.select_by", "train.negatives", "train.table_rate",
)  # fmt: skip
DATA_FILE_KEYS = ("data.train", "data.dev", "data.test")
PATH_KEYS = (*DATA_FILE_KEYS, "data.archive", "vectors.path", "train.init_from", "train.teacher")
# Keys that users may look for, and what to use in their place.
OTHER_KEYS = {
    "data.implied_labels": "set task=rank",
    "train.checkpoint_every": "set train.checkpoint_seconds",
    "train.choose_threshold": "set train.calibrate, and take a threshold from esim eval",
    "train.decay_epochs": "set train.epochs, with train.schedule=linear (as match and rank have)",
    "train.decay_steps": "set train.min_steps",
}

Files = tuple[str, ...]  # paths or glob patterns
DType = Literal["float32", "bfloat16"]
SequenceLayer = Literal["lstm", "feedforward"]
Attention = Literal["both", "premise", "hypothesis"]
Enhancement = Literal["full", "concatenate"]
Pooling = Literal["mean_max", "sum"]
Metric = Literal[
    "accuracy", "macro_f1", "roc_auc", "map", "mrr", "top_1", "top_5", "ndcg_10", "spearman"
]

# Each description completes the error message "it must be ...".
Count = Annotated[int, Meta(ge=0, description="a whole number, at least 0")]
Size = Annotated[int, Meta(ge=1, description="a whole number, at least 1")]
Length = Annotated[int, Meta(ge=1, le=2000, description="a whole number from 1 to 2,000")]
Seed = Annotated[int, Meta(ge=0, lt=2**32, description="a whole number, at least 0, below 2³²")]
Positive = Annotated[float, Meta(ge=1e-12, le=1e308, description="a number, at least 1e-12")]
Temperature = Annotated[float, Meta(ge=0.01, le=1e308, description="a number, at least 0.01")]
Weight = Annotated[float, Meta(ge=0, le=1000, description="a number from 0 to 1,000")]
Share = Annotated[float, Meta(ge=0, le=1, description="a number, at least 0 and at most 1")]
Rate = Annotated[float, Meta(ge=0, lt=1, description="a number, at least 0 and below 1")]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Options for reading a data file, where it does not say enough itself."""

    columns: str = ""  # "a,b,c" or "premise=a,label=c", by name or by position from 1
    header: Literal["auto", "yes", "no"] = "auto"  # whether the first row names the columns
    separator: str = ""  # tab, comma, semicolon, pipe, or one character
    quoting: Literal["auto", "csv", "none"] = "auto"  # with "none", quotes are ordinary text
    encoding: str = ""  # a Python codec, for text that is not UTF-8 or marked UTF-16
    ignore_labels: str = ""  # "a,b": more values that mean "no label"
    map_labels: str = ""  # "old=new,old=new": rename the data's labels
    cut_scores: str = ""  # "2,4": the scores at which classes 1, 2, ... begin
    class_names: Literal["auto", "no"] = "auto"  # "no" keeps a dataset's class numbers
    part: str = ""  # which sheet, archive member or JSON list to read


@dataclass(frozen=True, kw_only=True)
class DataConfig(ReadOptions):
    """Where the pairs come from, and how they become tokens."""

    name: Literal["", "snli", "multi_nli", "synthetic"] = ""  # a dataset, used without `train`
    archive: str = ""  # a local zip of that dataset, in place of the download
    train: Files = ()  # the training pairs
    dev: Files = ()  # these choose the checkpoint; by default a share of `train` is held out
    test: Files = ()  # for `eval --split test`
    tokenizer: Literal["default", "whitespace"] = "default"  # unless vectors bring one
    min_count: Size = 1  # the fewest uses that give a word a trainable vector
    max_tokens: Length = 500  # longer sentences are truncated
    holdout: Literal["premise", "sentence"] = "premise"  # whose pairs are held out together
    positive_label: str = ""  # which of two labels means a match, if it is not 1, yes, true...


@dataclass(frozen=True, kw_only=True)
class VectorsConfig:
    """Pretrained word vectors."""

    path: str = ""  # a vector file, glove.840B.300d, a hub model, or "pretrained" (by text)
    max_words: Count = 0  # read only so many words of a vector file; 0 for all
    width: Count = 0  # keep so many principal components of a hub model's table; 0 for all


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """The network. The keys from `encoder` to `pooling` are the paper's ablations."""

    embedding: Literal["dual", "single"] = "dual"  # "dual" adds a frozen copy of the vectors
    embedding_size: Size = 300  # the trainable table's width; pretrained vectors set their own
    hidden_size: Size = 300  # of each LSTM direction, and of the dense layers
    dropout: Rate = 0.5  # the probability of dropping a feature
    trees: Literal["none", "parse", "full"] = "none"  # tree-LSTMs over parses or full binary trees
    encoder: SequenceLayer = "lstm"  # the input encoding layer
    attention: Attention = "both"  # which sentence attends to the other
    enhancement: Enhancement = "full"  # "concatenate" leaves out the difference and the product
    composition: SequenceLayer = "lstm"  # the inference composition layer
    pooling: Pooling = "mean_max"  # from tokens to one vector
    exact_match: bool = False  # add a feature: the token is in the other sentence too
    soft_match: bool = False  # add a feature: its largest cosine with the other sentence
    rarity: bool = False  # add a feature: the log of its frequency rank
    symmetric: bool = False  # give the same result for either order of the sentences
    cosine: bool = False  # add the cosine of two sentence vectors to a match's logit
    overlap_weight: Weight = 0.0  # outside training, add so much word overlap to a match's logit

    def __post_init__(self) -> None:
        if self.symmetric and self.attention != "both":
            raise EsimError("model.symmetric needs model.attention=both")

    @property
    def has_match_features(self) -> bool:
        """Whether the network compares the two sentences' words directly."""
        return any(
            [self.exact_match, self.soft_match, self.rarity, self.cosine, self.overlap_weight]
        )

    @property
    def has_bos_eos(self) -> bool:
        """Whether sentences get BOS and EOS tokens."""
        return self.embedding == "single" and self.trees == "none"


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """The optimiser, the schedule and the checkpoints."""

    batch_size: Size = 32  # pairs a step, over all devices
    batch_shapes: Literal["tight", "few"] = "tight"  # "few" compiles less, and pads a little more
    learning_rate: Positive = 4e-4  # the highest, which the schedule lowers
    table_rate: Positive = 1.0  # the embedding table learns so many times as fast
    warmup_steps: Count = 0  # steps over which the learning rate rises linearly
    # "halving" halves the rate after an epoch with no better dev score; "linear" takes it to 0.
    schedule: Literal["halving", "linear"] = "halving"
    clip_norm: Positive = 10.0  # the largest global norm of a gradient
    epochs: Size = 64  # the most epochs, and the length of a linear schedule
    min_steps: Count = 0  # on little data, a linear schedule takes more epochs to have so many
    max_steps: Count = 0  # stop and save at this step; 0 for no limit
    patience: Size = 5  # stop after so many epochs in a row with no better dev score
    select_by: Metric = "accuracy"  # the dev metric that chooses the checkpoint
    select_margin: Share = 0.0  # a later epoch is chosen if it is within this of the best score
    negatives: Count = 0  # non-matches sampled for each match, anew each epoch
    class_weights: Literal["equal", "balanced"] = "equal"  # "balanced" weighs rare labels up
    calibrate: bool = False  # make the score of a match a probability, as measured on dev
    dtype: DType = "float32"  # of the operands of matmuls with weights
    init_from: str = ""  # a model to fine-tune
    teacher: str = ""  # a cross-encoder, or a model of this package's, which labels the pairs
    teacher_weight: Share = 0.5  # distillation's share of the loss of a labelled pair
    temperature: Temperature = 2.0  # softens both sides of the distillation loss
    checkpoint_seconds: Positive = 300.0  # between checkpoints; each epoch also ends with one
    log_every: Size = 50  # steps between log records
    profile_steps: Count = 0  # trace so many steps, after the first ten, for TensorBoard


@dataclass(frozen=True, kw_only=True)
class Config:
    """A checked, immutable config."""

    seed: Seed = 0  # all randomness: weights, order, dropout, the held-out share
    task: Literal["", "match", "rank", "similarity", "faq"] = ""  # what the model is for
    data: DataConfig = field(default_factory=DataConfig)
    vectors: VectorsConfig = field(default_factory=VectorsConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    network: dict[str, Any] = field(default_factory=dict)  # the own fields of a subclass of ESIM
    # No key: the keys that are still "auto". Until they are resolved, they have their defaults.
    auto: frozenset[str] = frozenset()


def check_choices(options: Any) -> None:
    """Raise ValueError if a dataclass's `Literal` field has a value that is not a choice."""
    for option in dataclasses.fields(options):
        if typing.get_origin(option.type) is not Literal:
            continue
        value = getattr(options, option.name)
        choices = typing.get_args(option.type)
        if value not in choices:
            raise ValueError(f"{option.name} is {value!r}; choose from {', '.join(choices)}")
