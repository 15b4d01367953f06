"""Holding a way to run a model against Transformers itself.

Transformers has hundreds of architectures, so none is taken on trust.
"""

from collections.abc import Callable
from itertools import count, cycle, islice
from typing import Any

import torch
from torch import Tensor

from lengthlab.corpus.sequences import Sequences
from lengthlab.errors import LengthlabError, in_one_line
from lengthlab.models.pretrained.framing import Framing
from lengthlab.models.pretrained.inputs import are_alike, where_accepted
from lengthlab.models.pretrained.steps import Steps

# A small search over two sources. Its rows branch, and then change places.
_PARENTS = [[0, 0, 1, 1], [1, 0, 3, 2]]
_WORDS = 4


# For outputs of one source, [rows, tokens], the logits at their last few places or more.
Oracle = Callable[[Any, Framing, list[int], Tensor], Tensor]


@torch.no_grad()
def fault_of(
    way: type[Steps], oracle: Oracle, network: Any, framing: Framing, length: int = 0
) -> str | None:
    """Why these steps do not give what the oracle gives for each source alone, if they do not.

    The trial's texts are short, or else the longer one has about `length` tokens.
    """
    short, long = (framing.source_ids(text) for text in ("a", "a b c d"))
    if length:
        long = list(islice(cycle(long), length))
    # An encoder-decoder's output has a length of its own.
    run_up = 0 if framing.is_decoder_only else length
    try:
        steps = way(network, framing, Sequences.of([short, long]))
        outputs, logits = _search(steps, [[0, 1]] * run_up + _PARENTS)
        expected = [
            oracle(network, framing, source, its_outputs)[:, -logits.size(1) :]
            for source, its_outputs in zip((short, long), outputs.chunk(2), strict=True)
        ]
        if are_alike(logits, torch.cat(expected), network.dtype):
            return None
    except (LengthlabError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # A model may raise anything at a cache that it does not expect.
        return f"it does not run on text alone ({type(error).__name__}: {in_one_line(error)})"
    return "step by step, it gives neither what its plain pass gives nor what `generate` does"


def _search(steps: Steps, parents_by_step: list[list[int]]) -> tuple[Tensor, Tensor]:
    """The rows' outputs, [rows, tokens], and last few logits, [rows, places, vocabulary]."""
    device, words = steps.network.device, cycle(_ordinary_tokens(steps.framing))
    outputs = torch.zeros(2, 0, dtype=torch.long, device=device)
    logits = steps.logits(slice(0, 2))[:, None]
    for listed in parents_by_step:
        parents = torch.tensor(listed, device=device)
        tokens = torch.tensor([next(words) for _ in listed], device=device)
        steps.extend(parents, tokens)
        outputs = torch.cat([outputs[parents], tokens[:, None]], 1)
        newest = steps.logits(slice(0, len(listed)))[:, None]
        logits = torch.cat([logits[parents, -len(_PARENTS) :], newest], 1)
    return outputs, logits


def _ordinary_tokens(framing: Framing) -> list[int]:
    """A few ids that no model takes for padding. The lowest are in any model's range."""
    special = {*framing.tokeniser.all_special_ids, getattr(framing.config, "pad_token_id", None)}
    return list(islice((token for token in count() if token not in special), _WORDS))


def plain_pass(network: Any, framing: Framing, source: list[int], outputs: Tensor) -> Tensor:
    """An oracle: one call of the model, with no cache and no padding."""
    sources = outputs.new_tensor(source).repeat(len(outputs), 1)
    if framing.is_decoder_only:
        inputs = {"input_ids": torch.cat([sources, outputs], 1)}
    else:
        lead = outputs.new_tensor(framing.forced_tokens).repeat(len(outputs), 1)
        inputs = {"input_ids": sources, "decoder_input_ids": torch.cat([lead, outputs], 1)}
    inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
    kept = where_accepted(network, logits_to_keep=len(_PARENTS) + 1)
    return network(**inputs, **kept, use_cache=False).logits


def as_generated(network: Any, framing: Framing, source: list[int], outputs: Tensor) -> Tensor:
    """An oracle for a model such as XLNet, whose plain pass lets a token see later ones."""
    sources = outputs.new_tensor(source).repeat(len(outputs), 1)
    lead = outputs.new_tensor(framing.forced_tokens).repeat(len(outputs), 1)
    next_tokens = cycle(outputs.T)

    def force(_: Tensor, scores: Tensor) -> Tensor:
        return torch.zeros_like(scores).scatter(1, next(next_tokens)[:, None], 1.0)

    generated = network.generate(
        sources,
        attention_mask=torch.ones_like(sources),
        **({} if framing.is_decoder_only else {"decoder_input_ids": lead}),
        logits_processor=[force],
        max_new_tokens=outputs.size(1) + 1,
        eos_token_id=None,
        do_sample=False,
        num_beams=1,
        num_return_sequences=1,
        output_logits=True,
        return_dict_in_generate=True,
    )
    return torch.stack(generated.logits, 1)
