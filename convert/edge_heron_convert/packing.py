"""Laying out an image's questions as one sequence, so that a reference pass reads the image once."""

from dataclasses import dataclass

import torch

from edge_heron_convert.family import Case


@dataclass
class Packed:
    hidden: torch.Tensor
    """[tokens, hidden]: the prefix, then each prompt with its answer."""
    positions: torch.Tensor
    mask: torch.Tensor
    """[tokens, tokens]: causal, and no question sees another."""
    answer_rows: list[slice]
    """For each question, the rows that predict its answer's tokens."""


def pack(prefix: torch.Tensor, case: Case, token_embeddings: torch.Tensor) -> Packed:
    parts, answer_rows = [prefix], []
    positions, owners = list(range(len(prefix))), [-1] * len(prefix)
    for owner, (prompt, answer) in enumerate(zip(case.prompts, case.answers, strict=True)):
        ids = prompt + answer[:-1]
        parts.append(token_embeddings[ids])
        positions += range(len(prefix), len(prefix) + len(ids))
        owners += [owner] * len(ids)
        answer_rows.append(slice(len(owners) - len(answer), len(owners)))
    owner_of = torch.tensor(owners)
    mask = ((owner_of[None] == -1) | (owner_of[None] == owner_of[:, None])).tril()
    return Packed(torch.cat(parts), torch.tensor(positions), mask, answer_rows)
