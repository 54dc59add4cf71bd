"""What can be asked for by name: the files to download, and each dataset's splits."""

from typing import NamedTuple


class Download(NamedTuple):
    url: str
    sha256: str
    mirrors: tuple[str, ...] = ()  # tried in turn, and held to the same checksum


DOWNLOADS = {
    "snli": Download(
        "https://nlp.stanford.edu/projects/snli/snli_1.0.zip",
        "afb3d70a5af5d8de0d9d81e2637e0fb8c22d1235c2749d83125ca43dab0dbd3e",
    ),
    "multi_nli": Download(
        "https://cims.nyu.edu/~sbowman/multinli/multinli_1.0.zip",
        "049f507b9e36b1fcb756cfd5aeb3b7a0cfcb84bf023793652987f7e7e0957822",
    ),
    "glove.840B.300d": Download(
        "https://nlp.stanford.edu/data/glove.840B.300d.zip",
        "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f",
        ("https://huggingface.co/stanfordnlp/glove/resolve/main/glove.840B.300d.zip",),
    ),
}

# Each split's file in the dataset's zip. The first dev split chooses the checkpoint.
SPLITS = {
    "snli": {split: f"snli_1.0_{split}.jsonl" for split in ("train", "dev", "test")},
    "multi_nli": {s: f"multinli_1.0_{s}.jsonl" for s in ("train", "dev_matched", "dev_mismatched")},
}
