import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from esim_jax.data.pairs import Pair
from esim_jax.teacher.models import open_teacher

transformers = pytest.importorskip("transformers")

from recipes.shipped_model import short_teacher  # noqa: E402


def test_a_short_teacher_changes_only_the_answers_for_long_pairs(tmp_path):
    whole, short = tmp_path / "whole", tmp_path / "short"
    tokenizer = Tokenizer(models.WordLevel({"[PAD]": 0, "a": 1, "b": 2, "c": 3}, "c"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.TokenizersBackend(tokenizer_object=tokenizer).save_pretrained(whole)
    transformers.set_seed(0)
    sizes = {"hidden_size": 8, "pooler_hidden_size": 8, "intermediate_size": 8, "vocab_size": 4}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.5}
    positions = {"relative_attention": True, "position_buckets": 32, "pos_att_type": ["c2p", "p2c"]}
    config = transformers.DebertaV2Config(**sizes, **positions)
    transformers.DebertaV2ForSequenceClassification(config).save_pretrained(whole)
    flags = [f"--model={whole}", f"--output={short}"]
    assert short_teacher.main([*flags, "--pieces=17"]) == 2
    assert short_teacher.main([*flags, "--pieces=6"]) == 0
    pairs = [Pair("a b c", "b b a", ""), Pair("a b c " * 3, "b b a", "")]
    before, after = (open_teacher(str(folder)).logits(pairs) for folder in (whole, short))
    np.testing.assert_allclose(after[0], before[0], atol=1e-6)
    assert np.abs(after[1] - before[1]).max() > 1e-3
