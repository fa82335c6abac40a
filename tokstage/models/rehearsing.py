"""Text that the model writes itself. It stands for all that the corpus lacks: rows that had met
only the corpus would be predicted everywhere as they are there."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
import torch

from tokstage.engine.documents import document_encoder
from tokstage.learn.sequences import Array
from tokstage.models.additions import Additions
from tokstage.models.loading import seeded

_AT_ONCE = 32  # passages


def own_text(
    model: Any, additions: Additions, first: int, length: int, seed: int
) -> Iterator[Array]:
    """Streams of new IDs, without end. The model goes on from the row `first`."""
    vocabulary, known = additions.vocabulary, additions.known
    encode, table = document_encoder(vocabulary).encoder.encode, vocabulary.token_bytes
    openings = torch.full((_AT_ONCE, 1), first, device=model.device)
    for number in count(seed << 20):
        with seeded(model.device, number):
            written = model.generate(
                openings,
                attention_mask=torch.ones_like(openings),
                do_sample=True,
                min_new_tokens=length - 1,
                max_new_tokens=length - 1,
                pad_token_id=first,
            )
        passages = (known[rows[rows < len(known)]].tolist() for rows in written.cpu().numpy())
        data = b"\n\n".join(b"".join(table[id] for id in ids) for ids in passages)
        yield np.asarray(encode(data.decode(errors="ignore").encode()), np.int64)
