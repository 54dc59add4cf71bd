import itertools
import json

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

pytest.importorskip("ctranslate2")
transformers = pytest.importorskip("transformers")

from recipes.shipped_model import writer, written_pairs  # noqa: E402

NOUNS = "cat dog cow hen fox owl".split()
VERBS = "runs sits eats naps hops digs".split()


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Runs the command with a random T5, on pairs whose hypothesis has the premise's noun."""
    words = ["<pad>", "</s>", "<unk>", *(f"▁{w}" for w in ["yes", "the", *NOUNS, *VERBS])]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 1)])
    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    base = tmp_path / "t5"
    transformers.TokenizersBackend(tokenizer_object=tokenizer, **special).save_pretrained(base)
    transformers.set_seed(0)
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 4}
    config = transformers.T5Config(
        vocab_size=len(words), decoder_start_token_id=0, tie_word_embeddings=False, **sizes
    )
    transformers.T5ForConditionalGeneration(config).save_pretrained(base)
    pairs = [(f"the {n}", f"{n} {v}") for n, v in itertools.product(NOUNS, VERBS)]
    rows = [f"{p}\t{h}\tentailment\n" for i, (p, h) in enumerate(pairs) if (i + i // 6) % 2]
    (tmp_path / "train.tsv").write_text("premise\thypothesis\tlabel\n" + "".join(rows) * 200)
    (tmp_path / "dev.tsv").write_text("premise\thypothesis\nThe owl!\tcat runs\n")
    monkeypatch.setattr(writer, "_LEARNING_RATE", 0.02)
    monkeypatch.setattr(writer, "_SAVE_STEPS", 40)
    monkeypatch.setattr(writer, "_TOP_K", 6)
    monkeypatch.setattr(written_pairs, "_HYPOTHESES_EACH", 40)
    monkeypatch.chdir(tmp_path)

    def run(count, workdir="work", status=0):
        flags = ["--data=train.tsv", "--exclude=dev.tsv", "--output=out.jsonl", f"--base={base}"]
        assert written_pairs.main([*flags, f"--count={count}", f"--workdir={workdir}"]) == status
        lines = [] if status else (tmp_path / "out.jsonl").read_text().splitlines()
        return [tuple(json.loads(line).values()) for line in lines]

    run.given = {tuple(row.split("\t")[:2]) for row in rows}
    return run


def test_written_pairs_follow_their_premise_and_are_new(write, tmp_path, capsys):
    pairs = write(6)
    assert len(set(pairs) - write.given) == 6
    (folder,) = tmp_path.glob("work/*/writer")
    (of_dogs,) = writer.Writer(folder).write(["the dog"], 40, 0)
    assert sum(text.startswith("dog ") for text in of_dogs) > 20  # by chance, 8 of the 40
    assert {"the owl", "cat runs"}.isdisjoint(itertools.chain(*pairs))
    assert write(3) == pairs[:3]
    write(10**6, status=2)
    assert "lower --count" in capsys.readouterr().err


def test_stopped_tuning_resumes_to_the_same_writer(write, monkeypatch):
    whole = write(6, "whole")
    loss, steps = writer._loss, itertools.count(1)

    def stopping(*arguments):
        if next(steps) == 50:
            raise KeyboardInterrupt
        return loss(*arguments)

    monkeypatch.setattr(writer, "_loss", stopping)
    write(6, status=130)
    assert write(6) == whole
    assert next(steps) - 1 == 50 + 94 - 40  # 94 batches, of which 40 were saved
