import dataclasses
import functools
import random

import flax.linen as nn
import jax
import jax.numpy as jnp
import jaxtyping
import numpy as np
import optax
import pytest
from jaxtyping import TypeCheckError

import esim_jax
from benchmarks.paper_table import RUNS
from esim_jax.batch import BOS, EOS, RESERVED
from esim_jax.config import Config
from esim_jax.config_loading import freeze
from esim_jax.data.batching import Batcher
from esim_jax.data.corpus import tokenize_side
from esim_jax.data.pairs import Pair
from esim_jax.model.functional import mean_max_pool
from esim_jax.model.layers import BiLSTM, PairDropout
from esim_jax.model.network import build_network, initial_params, run_network
from esim_jax.model.packed import lstm as packed_lstm
from esim_jax.text.tokenizers import Words
from esim_jax.text.vocabulary import Vocabulary
from tests import reference
from tests.helpers import one_batch, tokenised

LENGTHS = [(1, 4), (7, 1), (3, 5), (2, 2)]
ABLATIONS = [settings for _, settings in RUNS.values() if settings]


def random_parse(words, rng):
    if len(words) == 1:
        return words[0]
    cut = rng.randrange(1, len(words))
    return f"( {random_parse(words[:cut], rng)} {random_parse(words[cut:], rng)} )"


class Case:
    """A ragged, packed batch and random weights, for both implementations."""

    def __init__(self, settings, lengths=LENGTHS):
        sizes = {"model.hidden_size": 3, "model.embedding_size": 2}
        self.config = config = freeze(Config(), sizes | settings)
        rng, values = random.Random(0), np.random.default_rng(0)
        self.pairs = []
        for pair in lengths:
            sides = [rng.choices("abcdef", k=length) for length in pair]
            parses = tuple(random_parse(side, rng) for side in sides)
            self.pairs.append(Pair(*map(" ".join, sides), parses=parses))
        self.corpus = tokenised(self.pairs, config)
        words, frozen = RESERVED + len(self.corpus.words), 2 * (config.model.embedding == "dual")
        self.vectors = values.normal(size=(words, frozen)).astype("f")
        self.network = build_network(config.model, words, 3)
        shapes = jax.eval_shape(functools.partial(initial_params, self.network, frozen), 0)
        self.params = jax.tree.map(lambda x: values.normal(0, 0.7, x.shape).astype("f"), shapes)
        self.exact = jax.tree.map(lambda x: x.astype(float), self.params)
        self.vocabulary = vocabulary = Vocabulary(self.corpus.words, None, Words())
        self.batcher = Batcher(self.corpus, vocabulary, bos_eos=config.model.has_bos_eos)
        self.batcher.lexicon = self.batcher.lexicon._replace(vectors=self.vectors)
        batch, _ = one_batch(self.batcher, np.array([*range(len(lengths)), -1]), 1)
        self.batch = jax.tree.map(lambda x: jnp.asarray(x[0]), batch)
        self.settings = {key.removeprefix("model."): value for key, value in settings.items()}

    def output(self, params, network=None, key=None):
        return run_network(network or self.network, params, self.batch, key)

    def expected(self, weights, masks=()):
        for row, pair in enumerate(self.pairs):
            sentences, trees = zip(
                *(tokenize_side(pair, side, self.config, self.vocabulary)[:2] for side in (0, 1)),
                strict=True,
            )
            ids = [[RESERVED + self.corpus.words.index(word) for word in s] for s in sentences]
            if self.config.model.has_bos_eos:
                ids = [[BOS, *side, EOS] for side in ids]
            trees = (None, None) if self.config.model.trees == "none" else trees
            vectors = [self.vectors[side] for side in ids]
            own = [[mask[row] for mask in masks]] if masks else []
            rarity = [self.batcher.lexicon.rarity[side] for side in ids]
            settings = self.settings | {"rarities": rarity}
            yield reference.forward(weights, ids, vectors, trees, *own, **settings)

    def check_outputs(self, output, masks=()):
        for row, (logits, *attention) in enumerate(self.expected(self.exact, masks)):
            np.testing.assert_allclose(output.logits[row], logits, atol=1e-5)
            for side, expected in enumerate(attention):
                padded = np.zeros(output[1 + side].shape[1:])
                if self.settings.get("attention") != ("hypothesis", "premise")[side]:
                    padded[: len(expected), : expected.shape[1]] = expected
                np.testing.assert_allclose(output[1 + side][row], padded, atol=1e-5)
                assert not output[1 + side][row][padded == 0].any()


@pytest.mark.parametrize(
    "settings",
    [{}, {"model.embedding": "single"}, {"model.embedding": "single", "model.trees": "parse"}],
    ids=["dual", "single", "tree"],
)
def test_training_matches_the_equations_with_its_dropout_and_gradients(settings, monkeypatch):
    monkeypatch.setattr(packed_lstm, "one_loop_each", lambda: not settings)  # else as on a GPU
    case = Case(settings | {"model.dropout": 0.25})
    mix = np.random.default_rng(1).normal(size=(len(LENGTHS), 3))

    def objective(params):
        masks = []

        def note_masks(method, arguments, named, context):
            result = method(*arguments, **named)
            masks.extend([result] * (context.method_name == "masks"))
            return result

        with nn.intercept_methods(note_masks):
            output = case.output(params, key=jax.random.key(0))
        return (output.logits[:-1] * mix).sum(), (output, masks)

    gradients, (output, masks) = jax.jit(jax.grad(objective, has_aux=True))(case.params)
    masks = jax.device_get(masks)
    assert [np.unique(mask).tolist() for mask in masks] == [[0, pytest.approx(4 / 3)]] * 4
    assert (masks[0][:, 0] != masks[0][:, 1]).any()  # each sentence has its own
    case.check_outputs(output, masks)
    assert case.batch.packing.shape[1] < 2 * len(LENGTHS)  # sentences do share rows
    expected = reference.gradient(
        lambda w: (np.array([logits for logits, *_ in case.expected(w, masks)]) * mix).sum(),
        case.exact,
    )
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-4), gradients, expected)


@pytest.mark.parametrize("embedding", ["dual", "single"])
def test_the_cosine_term_matches_its_equation(embedding):
    case = Case({"model.cosine": True, "model.embedding": embedding})
    case.check_outputs(jax.jit(case.output)(case.params))


@pytest.mark.parametrize("settings", ABLATIONS, ids=str)
def test_each_ablation_removes_what_it_names(settings):
    """The reference leaves that part out, and the weights of it are gone."""
    case, whole = Case(settings), Case({})
    case.check_outputs(jax.jit(case.output)(case.params))
    changed = {
        name
        for name in whole.params
        if jax.tree.map(np.shape, whole.params[name]) != jax.tree.map(np.shape, case.params[name])
    }
    expected = {"encoder": {"encode"}, "composition": {"compose"}, "enhancement": {"enhance"}}
    assert changed == (expected | {"pooling": {"classify"}, "attention": set()})[min(case.settings)]


@pytest.mark.parametrize(("trees", "on_cpu"), [("none", True), ("none", False), ("full", True)])
def test_scoring_batches_match_the_equations(trees, on_cpu, monkeypatch):
    """Long and short pairs, in several buckets, through the look-up by distinct word."""
    monkeypatch.setattr(packed_lstm, "one_loop_each", lambda: on_cpu)
    case = Case({"model.trees": trees}, [(50, 3), (1, 1)] + [(9, 5)] * 60)
    logits, looked_up = np.zeros((len(case.pairs), 3)), False
    apply = jax.jit(functools.partial(run_network, case.network, case.params))
    for shards in case.batcher.scoring_batches(1):
        batch, pairs = jax.tree.map(lambda x: x[0], shards)
        looked_up |= len(batch.lexicon.ids) < batch.packing.size
        logits[pairs[pairs >= 0]] = apply(batch).logits[pairs >= 0]
    assert looked_up
    np.testing.assert_allclose(logits, [row[0] for row in case.expected(case.exact)], atol=1e-5)


@pytest.mark.parametrize(
    ("config", "frozen", "count"),
    [("snli", 300, 5_046_303), ("snli_paper", 0, 4_326_303), ("snli_tree", 0, 3_423_903)],
)
def test_weight_counts_are_the_papers(config, frozen, count):
    network = build_network(freeze(esim_jax.load_config(config)).model, 10, 3)
    shapes = jax.eval_shape(functools.partial(initial_params, network, frozen), 0)
    outside = {name: x for name, x in shapes.items() if name not in ("embedding", "inner_node")}
    assert sum(x.size for x in jax.tree.leaves(outside)) == count


def test_an_inner_node_starts_with_no_input_of_its_own():
    config = freeze("snli_tree", {"model.hidden_size": 2, "model.embedding_size": 3})
    params = initial_params(build_network(config.model, 5, 3), 0, 0)
    assert params["inner_node"].tolist() == [0, 0, 0]


def test_recurrent_weights_start_orthogonal_with_an_open_forget_gate():
    lstm = initial_params(Case({}).network, 2, 0)["encode"]["backward"]
    kernel = np.asarray(lstm["recurrent_kernel"])
    np.testing.assert_allclose(kernel @ kernel.T, np.eye(3), atol=1e-5)
    assert lstm["bias"].tolist() == [0] * 3 + [1] * 3 + [0] * 6


def test_public_module_ignores_padding_and_survives_an_empty_sentence():
    case, rng = Case({}), np.random.default_rng(2)
    ids = [rng.integers(0, 8, (3, steps)) for steps in (6, 4)]
    vectors = [rng.normal(size=(*side.shape, 2)).astype("f") for side in ids]
    lengths = np.array([6, 2, 0]), np.array([1, 4, 2])

    def total(params):
        inputs = ids[0], lengths[0], ids[1], lengths[1], *vectors
        output = case.network.apply({"params": params}, *inputs)
        return output.logits.sum(), output

    gradients, output = jax.jit(jax.grad(total, has_aux=True))(case.params)
    assert isinstance(case.network, esim_jax.ESIM)
    assert output.hypothesis_attention.shape == (3, 4, 6)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves((gradients, output)))
    for row in 0, 1:
        cut = [[x[side][row, : lengths[side][row]] for side in (0, 1)] for x in (ids, vectors)]
        np.testing.assert_allclose(
            output.logits[row], reference.forward(case.exact, *cut)[0], atol=1e-5
        )


@pytest.mark.parametrize("trees", ["none", "full"])
def test_bfloat16_is_close_and_keeps_weights_and_softmax_in_float32(trees):
    case = Case({"model.trees": trees})
    half = dataclasses.replace(case.network, dtype=jnp.bfloat16)

    def total(params):
        output = case.output(params, half)
        return output.logits[:-1].sum(), output

    gradients, output = jax.jit(jax.grad(total, has_aux=True))(case.params)
    assert {x.dtype for x in jax.tree.leaves((gradients, output))} == {np.dtype("float32")}
    error = np.abs(output.logits[:-1] - np.array([row[0] for row in case.expected(case.exact)]))
    assert 1e-5 < error.max() < 0.1


def test_a_dropout_mask_follows_the_pairs_place():
    def masks(places, seed=0):
        dropout = PairDropout(0.25, jnp.array(places))
        return np.asarray(
            dropout.apply({}, jnp.ones((len(places), 4000)), rngs={"dropout": jax.random.key(seed)})
        )

    whole = masks([0, 1, 2])
    np.testing.assert_array_equal(masks([2, 0]), whole[[2, 0]])
    assert (whole[0] != whole[1]).any()
    assert (whole != masks([0, 1, 2], seed=1)).any()
    assert (whole == 0).mean() == pytest.approx(0.25, abs=0.02)
    assert whole.mean() == pytest.approx(1, abs=0.03)


def test_match_features_and_symmetry_match_the_equations():
    options = ["exact_match", "soft_match", "rarity", "symmetric"]
    case = Case({f"model.{option}": True for option in options} | {"model.overlap_weight": 3})
    case.check_outputs(jax.jit(case.output)(case.params))


def test_a_symmetric_tree_model_matches_the_equations():
    case = Case({"model.embedding": "single", "model.trees": "parse", "model.symmetric": True})
    case.check_outputs(jax.jit(case.output)(case.params))


def test_the_bilstm_works_alone_on_padded_arrays():
    x, lengths = jax.random.normal(jax.random.key(0), (3, 5, 2)), jnp.array([5, 2, 1])
    states, variables = jax.jit(BiLSTM(4).init_with_output)(jax.random.key(1), x, lengths)
    for row, length in enumerate(lengths):
        expected = reference.layer(jax.device_get(variables["params"]), x[row, :length], None)
        np.testing.assert_allclose(states[row, :length], expected, atol=1e-5)
        assert not states[row, length:].any()


def test_shapes_are_checked_while_testing():
    with pytest.raises(TypeCheckError):
        mean_max_pool(jnp.zeros((3, 5, 2)), jnp.ones(1, int))


def test_the_public_module_has_every_derivative():
    case, rng = Case({}), np.random.default_rng(3)
    ids, vectors = rng.integers(0, 8, (2, 1, 3)), rng.normal(size=(2, 1, 3, 2))

    def total(premise_vectors):
        inputs = ids[0], np.array([3]), ids[1], np.array([3]), premise_vectors, vectors[1]
        return case.network.apply({"params": case.params}, *inputs).logits.sum()

    def exact(premise_vectors):
        both = premise_vectors[0], vectors[1, 0]
        return reference.forward(case.exact, ids[:, 0], both)[0].sum()

    expected = reference.gradient(exact, vectors[0].copy())
    assert abs(expected).min() > 1e-4
    for derivative in jax.grad, jax.jacfwd:
        np.testing.assert_allclose(jax.jit(derivative(total))(vectors[0]), expected, atol=1e-5)


@pytest.mark.parametrize(
    "option", ["encoder", "attention", "enhancement", "composition", "pooling"]
)
def test_an_unknown_option_is_refused(option, monkeypatch):
    monkeypatch.setattr(jaxtyping.config, "jaxtyping_disable", True)  # as users have it
    with pytest.raises(ValueError, match=f"{option} is 'gru'; choose from"):
        esim_jax.ESIM(9, **{option: "gru"})


def test_the_tree_module_says_what_it_reads():
    ids, lengths = jnp.zeros((1, 2), int), jnp.ones(1, int)
    with pytest.raises(ValueError, match="hold no trees"):
        Case({"model.trees": "full"}).network.init(jax.random.key(0), ids, lengths, ids, lengths)


@pytest.mark.parametrize("dual", [True, False])
def test_full_width_matches_the_pytorch_yardstick(dual):
    torch = pytest.importorskip("torch", reason="needs the benchmark extra")
    from benchmarks import torch_esim

    torch.manual_seed(0)
    rng, labels = np.random.default_rng(0), np.array([0, 2, 1])
    frozen = torch.randn(20, 300) if dual else None
    theirs = torch_esim.ESIM(torch.randn(20, 300), frozen, torch_esim.PackedBiLSTM).eval()
    lengths = np.array([9, 2, 5]), np.array([1, 6, 3])
    ids = [rng.integers(1, 20, (3, n.max())) * (np.arange(n.max()) < n[:, None]) for n in lengths]
    logits = theirs(
        *(tuple(map(torch.tensor, (x, x, n))) for x, n in zip(ids, lengths, strict=True))
    )
    torch.nn.functional.cross_entropy(logits, torch.tensor(labels)).backward()

    def converted(get):
        w = {name: get(value).numpy().T for name, value in theirs.named_parameters()}
        params = {"embedding": w["embed.weight"].T}
        for ours, name in {
            "enhance": "project",
            "classify": "classify.1",
            "output": "classify.4",
        }.items():
            params[ours] = {"kernel": w[f"{name}.weight"], "bias": w[f"{name}.bias"]}
        names = {"input_kernel": "weight_ih", "recurrent_kernel": "weight_hh", "bias": "bias_hh"}
        for layer in "encode", "compose":  # their second bias starts at zero
            params[layer] = {
                way: {ours: w[f"{layer}.lstm.{name}_l0{end}"] for ours, name in names.items()}
                for way, end in (("forward", ""), ("backward", "_reverse"))
            }
        return params

    def loss(params):
        vectors = [frozen.numpy()[side] for side in ids] if dual else []
        inputs = ids[0], lengths[0], ids[1], lengths[1], *vectors
        ours = esim_jax.ESIM(20).apply({"params": params}, *inputs).logits
        return optax.softmax_cross_entropy_with_integer_labels(ours, labels).mean(), ours

    found = jax.jit(jax.grad(loss, has_aux=True))(converted(torch.detach))
    expected = converted(lambda value: value.grad), logits.detach().numpy()
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-4), found, expected)
