"""A sampler that runs the model once for each distinct prefix.

Samples that have drawn the same tokens so far stand on one row of the frontier. When they draw
different tokens, the row forks into a branch for each.
"""

import math
from collections import Counter

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.outputs import Hypothesis
from lengthlab.decoders.sample import Sample
from lengthlab.decoders.search.frontier import Frontier
from lengthlab.models.devices import on_host, sent_to
from lengthlab.models.interface import Predictor, row_blocks


def sample(
    predictor: Predictor,
    sources: Sequences,
    settings: Sample,
    seeds: list[tuple[int, ...]],
    rows: int,
) -> list[list[Hypothesis]]:
    """Each source's distinct samples, in the order first drawn; at most `rows` are under way.

    Each source has its own stream of random numbers, so batching changes nothing.
    """
    numbers: dict[tuple[int, ...], int] = {}  # Equal sources share their rows too.
    source_numbers = np.array([numbers.setdefault(tuple(each), len(numbers)) for each in sources])
    distinct_sources = Sequences.of(list(numbers))
    generators = [np.random.default_rng(seed) for seed in seeds]
    first_draws: list[dict[tuple[int, ...], Hypothesis]] = [{} for _ in seeds]
    draw_counts: list[Counter[tuple[int, ...]]] = [Counter() for _ in seeds]
    round_size = max(1, rows // len(sources))  # samples of each source at a time
    for done in range(0, settings.count, round_size):
        size = min(round_size, settings.count - done)
        uniforms = np.concatenate([each.random((size, settings.max_length)) for each in generators])
        drawn = _draw(predictor, distinct_sources, source_numbers.repeat(size), uniforms, settings)
        for index, (first, counts) in enumerate(zip(first_draws, draw_counts, strict=True)):
            for hypothesis in drawn[index * size : (index + 1) * size]:
                first.setdefault(hypothesis.tokens, hypothesis)
                counts[hypothesis.tokens] += 1
    return [
        [
            Hypothesis(tokens, found.log_prob, found.capped, draws=counts[tokens])
            for tokens, found in first.items()
        ]
        for first, counts in zip(first_draws, draw_counts, strict=True)
    ]


def _draw(
    predictor: Predictor,
    sources: Sequences,
    source_of_sample: np.ndarray,
    random_numbers: np.ndarray,
    settings: Sample,
) -> list[Hypothesis]:
    """A sample for each row of `random_numbers`, [samples, max_length], using one a token."""
    vocabulary_size = predictor.vocabulary_size
    frontier = Frontier(predictor, sources)
    uniforms = torch.from_numpy(random_numbers)
    # The samples under way, and the row that each stands on, both in the order of the rows.
    rows, samples = torch.from_numpy(source_of_sample).sort()
    finished: list[Hypothesis] = []
    finished_index_of_sample = torch.empty_like(samples)
    while len(frontier):
        # 1. Each sample draws a token.
        drawn, drawn_log_probs = _next_tokens(
            predictor, frontier, rows, uniforms[samples, frontier.length], settings
        )

        # 2. Samples with the same row and token make one branch. For example, the (row, token)
        # pairs (0, 5), (0, 5), (0, 8), (1, 5) make three, and branch_of_sample is [0, 0, 1, 2].
        pair_codes, order = (rows * vocabulary_size + drawn).sort()
        samples, drawn_log_probs = samples[order], drawn_log_probs[order]
        branches, branch_of_sample = pair_codes.unique_consecutive(return_inverse=True)
        parents, tokens = branches // vocabulary_size, branches % vocabulary_size  # [branches]
        token_log_probs = drawn_log_probs.new_empty(len(branches))
        token_log_probs.scatter_(0, branch_of_sample, drawn_log_probs)
        log_probs = frontier.log_probs[parents] + token_log_probs

        # 3. A branch that ends joins `finished`, and its samples note where.
        ends = (tokens == frontier.end_token) | (frontier.length + 1 >= settings.max_length)
        sample_ends = ends[branch_of_sample]
        finished_index_of_branch = len(finished) + _numbered(ends)
        ended_samples, their_branches = samples[sample_ends], branch_of_sample[sample_ends]
        finished_index_of_sample[ended_samples] = finished_index_of_branch[their_branches]
        finished += frontier.hypotheses(parents[ends], tokens[ends], log_probs[ends])

        # 4. The other branches become the new rows, and their samples move onto them.
        goes_on, sample_goes_on = ~ends, ~sample_ends
        row_of_branch = _numbered(goes_on)
        rows, samples = row_of_branch[branch_of_sample[sample_goes_on]], samples[sample_goes_on]
        frontier.extend(parents[goes_on], tokens[goes_on], log_probs[goes_on])
    return [finished[index] for index in finished_index_of_sample.tolist()]


def _numbered(mask: Tensor) -> Tensor:
    """Count the true entries from 0: [T, F, T, T] gives [0, _, 1, 2]."""
    return mask.cumsum(0) - 1


def _next_tokens(
    predictor: Predictor, frontier: Frontier, rows: Tensor, uniforms: Tensor, settings: Sample
) -> tuple[Tensor, ...]:
    """For each sample, a token and the model's own log-probability of it."""
    blocks = list(row_blocks(predictor, len(frontier)))
    # Samples are in the order of their rows, so each block of rows has a stretch of them.
    block_starts = rows.new_tensor([block.start for block in blocks[1:]])
    cuts = torch.searchsorted(rows, block_starts).tolist()
    device, tokens, token_log_probs = predictor.device, [], []
    logits_of = getattr(frontier.prefixes, "logits", frontier.prefixes.log_probs)
    for block, own_rows, own_uniforms in zip(
        blocks, rows.tensor_split(cuts), uniforms.tensor_split(cuts), strict=True
    ):
        logits = logits_of(block)  # [block, vocabulary]
        rows_in_block = sent_to(device, own_rows - block.start)
        weights = _sampling_weights(logits, settings)
        drawn = _inverse_cdf(weights, rows_in_block, sent_to(device, own_uniforms))
        tokens.append(drawn)
        if settings.temperature == 1:  # The weight is the probability, which spares a softmax.
            token_log_probs.append(weights[rows_in_block, drawn].log())
        else:
            token_log_probs.append(logits.log_softmax(-1)[rows_in_block, drawn])
    return on_host(torch.cat(tokens), torch.cat(token_log_probs))


def _sampling_weights(logits: Tensor, settings: Sample) -> Tensor:
    """The tempered probabilities, with 0 for what a cut-off removes. The best token stays."""
    tempered = logits if settings.temperature == 1 else logits / settings.temperature
    weights = tempered.softmax(-1)
    thresholds = []  # each [rows, 1]: the least weight that one cut-off keeps
    if settings.top_k:
        thresholds.append(weights.topk(min(settings.top_k, weights.size(1))).values[:, -1:])
    if settings.top_p < 1:
        descending = weights.sort(descending=True).values
        last_kept = (descending.cumsum(1) < settings.top_p).sum(1, keepdim=True)
        thresholds.append(descending.gather(1, last_kept.clamp(max=weights.size(1) - 1)))
    if settings.epsilon:
        thresholds.append(weights.amax(1, keepdim=True).clamp(max=settings.epsilon))
    return weights * (weights >= torch.stack(thresholds).amax(0)) if thresholds else weights


def _inverse_cdf(weights: Tensor, rows: Tensor, uniforms: Tensor) -> Tensor:
    """For each sample, the token at which its row's running sum passes its uniform number.

    A running sum over the whole vocabulary is slow. So it first finds a segment of about
    sqrt(vocabulary) tokens, and then the token in it. With the weights [.1, .2 | .3, .4] and the
    number 0.5, the segments' edges [0, .3, 1] give the second; 2/7 of the way into it lies token 2.
    """
    size = weights.size(1)
    segment_size = 2 ** math.ceil(math.log2(size) / 2)

    # 1. The segment. The last one holds what is left over, perhaps nothing.
    in_whole_segments = size // segment_size * segment_size
    segment_sums = [
        weights[:, :in_whole_segments].unflatten(1, (-1, segment_size)).sum(2),
        weights[:, in_whole_segments:].sum(1, keepdim=True),
    ]
    edges = F.pad(torch.cat(segment_sums, 1).double().cumsum(1), (1, 0))[rows]  # [samples, edges]
    wanted = uniforms[:, None] * edges[:, -1:]  # [samples, 1]
    segments = torch.searchsorted(edges, wanted, right=True) - 1
    start, stop = edges.gather(1, segments), edges.gather(1, segments + 1)
    share_of_segment = ((wanted - start) / (stop - start)).clamp(max=1 - 1e-12)

    # 2. The token. These are [samples, segment_size], with no weight past the vocabulary's end.
    tokens = segments * segment_size + torch.arange(segment_size, device=segments.device)
    token_weights = weights.take(rows[:, None] * size + tokens.clamp(max=size - 1)) * (
        tokens < size
    )
    running_sums = token_weights.double().cumsum(1)
    places = torch.searchsorted(running_sums, share_of_segment * running_sums[:, -1:], right=True)
    return tokens.gather(1, places)[:, 0]
