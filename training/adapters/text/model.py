"""The frozen sentence encoder that the text head is aligned with."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from omega_core.errors import OmegaError, first_line
from training.hugging_face import require_recent_torch

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PHRASE_TOKENS = 64
"""The rest of a longer query is ignored."""


class SentenceEncoder(nn.Module):
    def __init__(self, name: str) -> None:
        """A Hugging Face repository or a folder."""
        super().__init__()
        require_recent_torch()
        from transformers import AutoModel, AutoTokenizer

        try:
            self.tokenizer = AutoTokenizer.from_pretrained(name)
            self.model = AutoModel.from_pretrained(name).eval()
        except (OSError, ValueError) as error:
            raise OmegaError(f"could not load the sentence encoder {name} ({first_line(error)})") from error

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        """Unit vectors (N, width): the mean of each text's tokens."""
        return F.normalize((self.model(input_ids=ids, attention_mask=mask)[0] * mask[..., None]).sum(1), dim=1)

    @torch.no_grad()
    def embed(self, texts: Sequence[str]) -> Tensor:
        batches = (list(texts[start : start + 128]) for start in range(0, len(texts), 128))
        tokens = (self.tokenizer(batch, padding=True, truncation=True, return_tensors="pt") for batch in batches)
        return torch.cat([self(each["input_ids"], each["attention_mask"]) for each in tokens])

    def export(self, folder: Path) -> None:
        """`encoder.onnx` and `tokenizer.json`, for one phrase at a time."""
        example = self.tokenizer(
            ["a"], padding="max_length", truncation=True, max_length=PHRASE_TOKENS, return_tensors="pt"
        )
        self.tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))  # with that call's padding
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            inputs = example["input_ids"], example["attention_mask"]
            torch.onnx.export(
                self.eval(), inputs, folder / "encoder.onnx", dynamo=True, verbose=False, external_data=True
            )
