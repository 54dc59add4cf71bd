import itertools

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from esim_jax.data.pairs import Pair

NOUNS = "cat dog cow hen fox owl".split()
VERBS = "runs sits eats naps hops digs".split()
# Half of the hypotheses that have their premise's noun.
GIVEN = [
    Pair(f"the {noun}", f"{noun} {verb}", "entailment")
    for i, (noun, verb) in enumerate(itertools.product(NOUNS, VERBS))
    if (i + i // 6) % 2
]


def save_tokenizer(transformers, folder):
    words = ["<pad>", "</s>", "<unk>", *(f"▁{w}" for w in ["yes", "the", *NOUNS, *VERBS])]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 1)])
    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    transformers.TokenizersBackend(tokenizer_object=tokenizer, **special).save_pretrained(folder)
    return len(words)


@pytest.fixture
def t5(tmp_path):
    """The folder of a random T5."""
    transformers = pytest.importorskip("transformers")
    folder = tmp_path / "t5"
    transformers.set_seed(0)
    config = transformers.T5Config(
        vocab_size=save_tokenizer(transformers, folder),
        **{"d_model": 32, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 4},
        num_decoder_layers=2,
        decoder_start_token_id=0,
        tie_word_embeddings=False,
    )
    transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def deberta(tmp_path):
    """The folder of a random DeBERTa for NLI."""
    transformers = pytest.importorskip("transformers")
    folder = tmp_path / "deberta"
    transformers.set_seed(0)
    config = transformers.DebertaV2Config(
        vocab_size=save_tokenizer(transformers, folder),
        **{"hidden_size": 8, "pooler_hidden_size": 8, "intermediate_size": 8},
        **{"num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.5},
        **{"relative_attention": True, "position_buckets": 16, "pos_att_type": ["c2p", "p2c"]},
        id2label=dict(enumerate(["contradiction", "entailment", "neutral"])),
    )
    transformers.DebertaV2ForSequenceClassification(config).save_pretrained(folder)
    return str(folder)
