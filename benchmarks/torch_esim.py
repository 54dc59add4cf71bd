"""The yardstick: the PyTorch ESIM that docs/results.md compares this project with."""

from __future__ import annotations

import argparse
import gzip
import json
import re
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

LABELS = ["entailment", "neutral", "contradiction"]
SPECIALS = ["<pad>", "<unk>", "<s>", "</s>"]
PAD, UNK, BOS, EOS = range(4)
TOKEN = re.compile(r"\w+(?=n't\b)|n't\b|'(?:s|re|ve|ll|d|m)\b|\w+(?:[-.]\w+)*|\S")
WIDTH = 300
WARM_UP_STEPS = 10

Pair = tuple[list[str], list[str], int]
Encoded = tuple[np.ndarray, np.ndarray, int]  # per sentence: [token, (trainable, frozen) id]
Side = tuple[Tensor, Tensor, Tensor]  # trainable ids, frozen ids, lengths


def read_lines(path: Path) -> list[str]:
    data = path.read_bytes()
    text = (gzip.decompress(data) if path.suffix == ".gz" else data).decode()
    return text.removesuffix("\n").split("\n")


def read_pairs(path: Path) -> list[Pair]:
    rows = (line.split("\t") for line in read_lines(path)[1:])
    return [(TOKEN.findall(p), TOKEN.findall(h), LABELS.index(y)) for p, h, y in rows if y != "-"]


def read_vectors(path: Path) -> dict[str, np.ndarray]:
    entries = (line.split(" ", 1) for line in read_lines(path))
    return {word: np.array(values.split(" "), np.float32) for word, values in entries}


class PackedBiLSTM(nn.Module):
    """nn.LSTM over packed sequences, as the public ports do it; cuDNN's path on a GPU."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, WIDTH, batch_first=True, bidirectional=True)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0]


class PaddedBiLSTM(nn.Module):
    """Two one-way LSTMs over padded input, which lets PyTorch use oneDNN's fused CPU kernel."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.ahead = nn.LSTM(inputs, WIDTH, batch_first=True)
        self.back = nn.LSTM(inputs, WIDTH, batch_first=True)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        rows = torch.arange(len(x))[:, None]
        flip = (lengths[:, None] - 1 - torch.arange(x.shape[1])) % x.shape[1]
        return torch.cat([self.ahead(x)[0], self.back(x[rows, flip])[0][rows, flip]], -1)


class ESIM(nn.Module):
    def __init__(self, trainable: Tensor, frozen: Tensor | None, bilstm: type[nn.Module]) -> None:
        super().__init__()
        self.embed = nn.Embedding.from_pretrained(trainable, freeze=False, padding_idx=PAD)
        self.register_buffer("frozen", frozen)
        self.encode = bilstm(WIDTH if frozen is None else 2 * WIDTH)
        self.project = nn.Linear(8 * WIDTH, WIDTH)
        self.compose = bilstm(WIDTH)
        self.classify = nn.Sequential(
            nn.Dropout(0.5), nn.Linear(8 * WIDTH, WIDTH), nn.Tanh(),
            nn.Dropout(0.5), nn.Linear(WIDTH, len(LABELS)),
        )  # fmt: skip
        for name, value in self.named_parameters():
            if "bias" in name:
                nn.init.zeros_(value)
                if "bias_hh" in name:
                    nn.init.ones_(value[WIDTH : 2 * WIDTH])  # forget gate
            elif "weight_hh" in name:
                nn.init.orthogonal_(value)
            elif not name.startswith("embed"):
                nn.init.xavier_uniform_(value)

    def drop(self, x: Tensor) -> Tensor:
        """Dropout with one mask for all positions of a sentence."""
        return x * nn.functional.dropout(torch.ones_like(x[:, :1]), 0.5) if self.training else x

    def read(self, ids: Tensor, frozen_ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        x = self.embed(ids)
        if self.frozen is not None:
            x = torch.cat([x, self.frozen[frozen_ids]], -1)
        return self.encode(self.drop(x), lengths), (ids == PAD)[..., None]

    def summarise(self, x: Tensor, aligned: Tensor, pad: Tensor, lengths: Tensor) -> list[Tensor]:
        m = self.project(torch.cat([x, aligned, x - aligned, x * aligned], -1)).relu()
        v = self.compose(self.drop(m), lengths)
        return [v.masked_fill(pad, 0).sum(1) / (~pad).sum(1), v.masked_fill(pad, -1e9).amax(1)]

    def forward(self, premise: Side, hypothesis: Side) -> Tensor:
        (a, a_pad), (b, b_pad) = self.read(*premise), self.read(*hypothesis)
        scores = a @ b.mT
        a_aligned = scores.masked_fill(b_pad.mT, -1e9).softmax(-1) @ b
        b_aligned = scores.mT.masked_fill(a_pad.mT, -1e9).softmax(-1) @ a
        pooled = self.summarise(a, a_aligned, a_pad, premise[2])
        pooled += self.summarise(b, b_aligned, b_pad, hypothesis[2])
        return self.classify(torch.cat(pooled, -1))


class Run:
    """A model, its vocabularies and its way of batching."""

    def __init__(self, train: list[Pair], args: argparse.Namespace) -> None:
        self.rng = np.random.default_rng(args.seed)
        self.tuned, self.device = args.style != "port", args.device
        self.bfloat16 = args.style == "bfloat16"  # `tuned`, in mixed precision
        self.dual = args.embedding == "dual"
        vectors = read_vectors(args.vectors)
        counts = Counter(word for p, h, _ in train for word in p + h)
        words = SPECIALS + [w for w, n in counts.most_common() if n > 1 or not self.dual]
        self.ids = {word: i for i, word in enumerate(words)}
        self.frozen_ids = {word: i for i, word in enumerate(vectors, start=2)}
        table = np.stack([vectors.get(w, self.rng.standard_normal(WIDTH, "f")) for w in words])
        frozen = None
        if self.dual:
            table /= table.std(1, keepdims=True)
            known = np.stack(list(vectors.values()))
            known /= known.std(1, keepdims=True)
            frozen = torch.tensor(np.vstack([np.zeros(WIDTH, "f"), known.mean(0), known]))
        table[PAD] = 0
        bilstm = PaddedBiLSTM if self.tuned and self.device == "cpu" else PackedBiLSTM
        self.model = ESIM(torch.tensor(table), frozen, bilstm).to(self.device)
        self.adam = torch.optim.Adam(self.model.parameters(), 4e-4, fused=self.tuned or None)

    def encode(self, pairs: list[Pair]) -> list[Encoded]:
        def look_up(words: list[str]) -> np.ndarray:
            marked = words if self.dual else [SPECIALS[BOS], *words, SPECIALS[EOS]]
            return np.array([(self.ids.get(w, UNK), self.frozen_ids.get(w, UNK)) for w in marked])

        return [(look_up(p), look_up(h), y) for p, h, y in pairs]

    def side(self, sentences: list[np.ndarray]) -> Side:
        ids = np.zeros((len(sentences), max(map(len, sentences)), 2), np.int64)
        for row, sentence in enumerate(sentences):
            ids[row, : len(sentence)] = sentence
        on_device = torch.from_numpy(ids).to(self.device)
        return on_device[..., 0], on_device[..., 1], torch.tensor([len(s) for s in sentences])

    def batches(self, pairs: list[Encoded], size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield logits and labels, batch by batch, in a random order."""
        order = list(self.rng.permutation(len(pairs)))
        if self.tuned:
            order.sort(key=lambda i: (len(pairs[i][0]) // 2, len(pairs[i][1]) // 2))
        for start in self.rng.permutation(range(0, len(order), size)):
            p, h, y = zip(*(pairs[i] for i in order[start : start + size]), strict=True)
            with torch.autocast(self.device, torch.bfloat16, self.bfloat16):
                logits = self.model(self.side(list(p)), self.side(list(h)))
            yield logits.float(), torch.tensor(y, device=self.device)

    def train(self, pairs: list[Encoded], size: int, max_steps: int) -> float:
        """Train for one epoch or max_steps; return pairs a second after the warm-up."""
        self.model.train()
        seen, start = 0, time.perf_counter()
        for step, (logits, labels) in enumerate(self.batches(pairs, size), start=1):
            self.adam.zero_grad()
            nn.functional.cross_entropy(logits, labels).backward()
            nn.utils.clip_grad_norm_(self.model.parameters(), 10.0)
            self.adam.step()
            seen += len(labels)
            if step == WARM_UP_STEPS:
                seen, start = 0, self.clock()
            if step == max_steps:
                break
        return seen / (self.clock() - start)

    @torch.inference_mode()
    def score(self, pairs: list[Encoded], size: int) -> tuple[float, float]:
        """Return accuracy and pairs a second."""
        self.model.eval()
        start = self.clock()
        right = int(sum((x.argmax(1) == y).sum() for x, y in self.batches(pairs, size)))
        return right / len(pairs), len(pairs) / (self.clock() - start)

    def clock(self) -> float:
        if self.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=Path, required=True)
    parser.add_argument("--vectors", type=Path, required=True)
    parser.add_argument("--score", type=Path, nargs="*", default=[], help="scored after each epoch")
    parser.add_argument("--style", choices=["port", "tuned", "bfloat16"], default="tuned")
    parser.add_argument("--embedding", choices=["dual", "single"], default="dual")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--max-steps", type=int, default=0, help="per epoch; 0 for all")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--score-batch-size", type=int, help="default: 32 for port, 128 for tuned")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    torch.set_flush_denormal(args.style != "port")
    train = read_pairs(args.train)
    run = Run(train, args)
    score_size = args.score_batch_size or (128 if run.tuned else 32)
    encoded = run.encode(train)
    for epoch in range(1, args.epochs + 1):
        speed = run.train(encoded, args.batch_size, args.max_steps)
        report: dict[str, object] = {"epoch": epoch, "train_pairs_per_second": round(speed, 1)}
        for path in args.score:
            accuracy, speed = run.score(run.encode(read_pairs(path)), score_size)
            report[path.name] = {"accuracy": round(accuracy, 4), "pairs_per_second": round(speed)}
        print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main()
