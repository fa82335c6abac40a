"""Scores the answers to a question by their likelihood under a transformers model."""

import torch


@torch.no_grad()
def log_likelihoods(model, tok, context, choices):
    for_each = []
    for choice in choices:
        known, scored = tok.encode_pair(context, choice)
        ids = torch.tensor([(known or [tok.bos_id]) + scored], device=model.device)
        predicted = model(ids).logits[0, -len(scored) - 1 : -1].log_softmax(-1)
        for_each.append(predicted[range(len(scored)), scored].sum().item())
    return for_each
