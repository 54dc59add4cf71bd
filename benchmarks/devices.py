"""What a step costs on many devices, as far as that can be told without them.

python -m benchmarks.devices [--train pairs.tsv] [--config.KEY=VALUE ...]

The bytes are read from the program that XLA compiles for eight CPU devices.
"""

import argparse
import collections
import math
import re
import statistics
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks import generated
from esim_jax import devices
from esim_jax.cli.train import parse_overrides
from esim_jax.config import Config
from esim_jax.config_loading import freeze
from esim_jax.data.batching import Batcher
from esim_jax.data.target import Classes
from esim_jax.model.network import build_network, initial_params
from esim_jax.storage.spec import ModelSpec
from esim_jax.tables.pairs import load_pairs
from esim_jax.text.tokenizers import Words
from esim_jax.text.vocabulary import Vocabulary
from esim_jax.training.loss import Targets
from esim_jax.training.optimizer import SparseAdam
from esim_jax.training.step import training_step

_COLLECTIVE = re.compile(
    r" = (.+?) (?:all-(?:reduce|gather|to-all)|reduce-scatter|collective-permute)\("
)

Setting = tuple[Config, Batcher]


def setting(overrides: Mapping[str, Any], train: str | None = None) -> Setting:
    """`snli`, and a batcher whose words have frozen vectors of zeros."""
    config = freeze("snli", overrides)
    with tempfile.TemporaryDirectory() as folder:
        path = train or str(generated.write_pairs(Path(folder, "pairs.tsv"), 5000))
        batcher = ModelSpec(config, Classes(()), Vocabulary([], None, Words())).batcher(
            load_pairs(path, config.data)
        )
    vectors = np.ones((len(batcher.lexicon.ids), config.model.embedding_size), np.float32)
    batcher.lexicon = batcher.lexicon._replace(vectors=vectors)
    return config, batcher


def compiled_step(given: Setting, words: int, count: int) -> Any:
    """For the commonest shape of batch, and a table of so many words."""
    (config, batcher), mesh = given, devices.make_mesh(jax.devices()[:count])
    plan = batcher.plan(config.train.batch_size, config.seed, 0)[:100]
    layouts = [batcher.shard(pairs, count, range(count)) for pairs in plan]
    shapes = collections.Counter(layout[2:] for layout in layouts)
    batch = batcher.training_batch(max(layouts, key=lambda layout: shapes[layout[2:]]))
    network = build_network(config.model, words, 3, dtype=config.train.dtype)
    adam, frozen = SparseAdam(config.train.clip_norm), batcher.lexicon.vectors.shape[1]
    state = jax.eval_shape(lambda: adam.init(initial_params(network, frozen, 0)))
    inputs = devices.put(
        (batch, Targets(batch.example_index, 1.0 * batch.example_index)), mesh, devices.SHARDED
    )
    step: Any = training_step(network, adam, mesh)
    return step.lower(state, np.uint32(0), np.uint32(0), np.float32(0), *inputs).compile()


def exchanged_bytes(compiled: Any) -> int:
    """The size of every collective's result."""
    arrays = re.findall(
        r"[a-z](\d+)\[([\d,]*)\]", " ".join(_COLLECTIVE.findall(compiled.as_text()))
    )
    return sum(
        int(bits) // 8 * math.prod(map(int, re.findall(r"\d+", shape))) for bits, shape in arrays
    )


def packing_milliseconds(batcher: Batcher, size: int, count: int, own: int) -> float:
    times = []
    for pairs in batcher.plan(size, 0, 0)[:100]:
        start = time.perf_counter()
        batcher.training_batch(batcher.shard(pairs, count, range(own)))
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--train", help="a file of pairs; default: generated")
    flags, overrides = parser.parse_known_args()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 8)
    config, batcher = given = setting(parse_overrides(overrides), flags.train)
    for words in 20_000, 200_000:
        megabytes = exchanged_bytes(compiled_step(given, words, 8)) / 1e6
        print(f"{words:,} words, 8 devices: {megabytes:.1f} MB exchanged a step", flush=True)
    for size, count in (config.train.batch_size, 1), (512, 1), (64, 4), (512, 32), (4096, 256):
        took = packing_milliseconds(batcher, size, count, own := min(count, 4))
        print(f"batch {size} on {count} devices, {own} of them this host's: {took:.2f} ms to pack")


if __name__ == "__main__":
    main()
