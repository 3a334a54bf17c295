"""The small network that is trained from scratch, and what the decoder asks of any network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from burnish.models.trained.attention import attend

PADDING = 0


class Stream(Protocol):
    """A batch of sequences being read in step, with their key-value cache."""

    def feed(self, tokens: Tensor) -> Tensor:
        """Append [rows, time] tokens; return the [rows, vocabulary] logits of the next one."""

    def keep(self, rows: Tensor) -> None:
        """Drop every row but these."""


@dataclass(frozen=True)
class Shape:
    width: int = 96
    layers: int = 3
    heads: int = 4
    span: int = 8
    """The most tokens in a sentence; a longer one counts as several."""
    window: int = 1024
    """How many sentences back attention reaches."""

    @property
    def token_width(self) -> int:
        """That of one head, so that a head can compare tokens as they are."""
        return self.width // self.heads


class SmallNetwork(nn.Module):
    """A causal language model whose transformer takes one step a sentence, not one a token.

    One cheap layer predicts each token from the sentence so far and the transformer's state after the last
    whole sentence. A fact thus sits at one position, where a single attention head can look it up.
    `closes` says of each token in the vocabulary whether it ends a sentence.
    """

    closes: Tensor

    def __init__(self, shape: Shape, closes: Sequence[bool]) -> None:
        super().__init__()
        self.shape, self.window = shape, shape.window * shape.span
        self.register_buffer("closes", torch.tensor(closes), persistent=False)
        self.embedding = nn.Embedding(len(closes) + 1, shape.token_width, padding_idx=len(closes))
        self.whole = nn.Linear(shape.span * shape.token_width, shape.width)
        self.layers = nn.ModuleList(_Layer(shape) for _ in range(shape.layers))
        self.norm = nn.LayerNorm(shape.width)
        self.steer = nn.Linear(shape.width, 2 * shape.width)
        self.partial = nn.Linear(shape.span * shape.token_width, shape.width)
        self.head = nn.Linear(shape.width, len(closes))

    def forward(self, tokens: Tensor) -> Tensor:
        """[rows, time] tokens, padded on the right, to [rows, time, vocabulary] logits."""
        span, blank = self.shape.span, len(self.closes)
        time = torch.arange(tokens.shape[1], device=tokens.device)
        closed = self.closes[tokens] | (time == 0)
        previous = functional.pad(torch.where(closed, time, 0).cummax(1).values[:, :-1], (1, 0), value=-1)
        length = (time - previous - 1) % span + 1
        ends = (closed | (length == span)) & ((tokens != PADDING) | (time == 0))
        so_far = functional.pad(tokens, (span - 1, 0)).unfold(1, span, 1)
        distance = torch.arange(span, 0, -1, device=tokens.device)
        so_far = so_far.masked_fill(distance > length[..., None], blank)

        # Sentences go newest first, so that attention's cumulative product runs along memory.
        counts = ends.cumsum(1)
        most = int(counts.max())
        slots = most * torch.arange(1, len(tokens) + 1, device=tokens.device)[:, None] - counts
        sentences = tokens.new_full((len(tokens) * most, span), blank)
        sentences[slots[ends]] = so_far[ends]
        states = self.think(sentences.view(len(tokens), most, span), [None] * len(self.layers))

        # The same few openings recur all through a batch, and each needs working out only once.
        openings, which = _distinct(so_far.masked_fill(ends[..., None], blank).flatten(0, 1))
        spoken = self.opening(openings).index_select(0, which)
        logits = self.predict(spoken, states.flatten(0, 1).index_select(0, slots.flatten()))
        return logits.view(*tokens.shape, -1)

    def think(self, sentences: Tensor, caches: "Sequence[_Past | None]") -> Tensor:
        """[rows, sentences, span] tokens, newest sentence first, to the state after each sentence."""
        words = self.embedding(sentences)
        hidden: Tensor = self.whole(words.flatten(-2))
        words = words.movedim(2, 0).flatten(1)
        for layer, cache in zip(self.layers, caches, strict=True):
            hidden = layer(hidden, words, cache)
        states: Tensor = self.steer(self.norm(hidden))
        return states

    def opening(self, so_far: Tensor) -> Tensor:
        """What the tokens of an unfinished sentence add to the prediction."""
        spoken: Tensor = self.partial(self.embedding(so_far).flatten(-2))
        return spoken

    def predict(self, spoken: Tensor, states: Tensor) -> Tensor:
        shift, gain = states.chunk(2, -1)
        logits: Tensor = self.head(functional.relu(spoken + shift) * gain)
        return logits

    def stream(self) -> Stream:
        return _SmallStream(self)


def _distinct(rows: Tensor) -> tuple[Tensor, Tensor]:
    """`rows.unique(dim=0, return_inverse=True)`, but faster: it ranks two more columns at a time."""
    which = rows.new_zeros(len(rows))
    for pair in rows.split(2, 1):
        which = ((which << 40) + (pair[:, 0] << 20) + pair[:, -1]).unique(return_inverse=True)[1]
    distinct = rows.new_empty((int(which.max()) + 1, rows.shape[1]))
    distinct[which] = rows
    return distinct, which


class _Layer(nn.Module):
    """A glance at the two sentences before, stick-breaking attention, and a gated feed-forward block."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        width = shape.width
        self.shape = shape
        self.taps = nn.Parameter(torch.randn(2, width) * 0.1)
        self.before_attention, self.before_block = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * width, bias=False)
        self.merge = nn.Linear(width, width, bias=False)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(2 * width, width, bias=False)
        # Heads start out with reaches from a few sentences to a few dozen.
        self.reluctance = nn.Parameter(torch.linspace(1.0, 3.0, shape.heads).view(-1, 1, 1))
        # Queries and keys also mix in the sentence's own tokens. At first each head asks for a few of them
        # and each key offers all, so a head that finds earlier mentions of a word exists from the start.
        asks = torch.arange(shape.span) * shape.heads // shape.span == torch.arange(shape.heads)[:, None]
        self.mix = nn.Parameter(torch.cat([asks * 0.7, torch.full(asks.shape, 0.4)]))

    def forward(self, hidden: Tensor, words: Tensor, past: "_Past | None") -> Tensor:
        padded = functional.pad(hidden, (0, 0, 0, 2)) if past is None else past.inputs(hidden)
        hidden = hidden + padded[:, 1:-1] * self.taps[0] + padded[:, 2:] * self.taps[1]
        hidden = hidden + self.merge(self._attend(self.before_attention(hidden), words, past))
        gate, signal = self.up(self.before_block(hidden)).chunk(2, -1)
        fed: Tensor = hidden + self.down(functional.relu(gate) * signal)
        return fed

    def _attend(self, hidden: Tensor, words: Tensor, past: "_Past | None") -> Tensor:
        rows, time, width = hidden.shape
        projected = self.project(hidden).view(rows, time, 3, self.shape.heads, -1).permute(2, 0, 3, 1, 4)
        mixed = (self.mix @ words).view(2, self.shape.heads, rows, time, -1).transpose(1, 2)
        queries, keys, values = projected.unbind()
        queries, keys = queries + mixed[0], keys + mixed[1]
        # The last channel carries each head's bias, which saves a pass over the scores.
        bias = -self.reluctance.expand(rows, -1, time, 1)
        queries = torch.cat([queries[..., :-1] * queries.shape[-1] ** -0.5, bias], -1)
        keys = functional.pad(keys[..., :-1], (0, 1), value=1.0)
        if past is not None:
            keys, values = past.pairs(torch.cat([keys, values], -1)).chunk(2, -1)
        attended = attend(queries.flatten(0, 1), keys.flatten(0, 1), values.flatten(0, 1), self.shape.window)
        return attended.view(rows, self.shape.heads, time, -1).transpose(1, 2).reshape(rows, time, width)


class _Past:
    """One layer's cache, newest first. Rows end their sentences at different times: `rows` are those that do.

    Slots older than a row's first sentence hold zero values, which add nothing, so no mask is needed.
    """

    def __init__(self, shape: Shape, count: int, like: Tensor) -> None:
        self._inputs = like.new_zeros((count, 2, shape.width))
        self._pairs = like.new_zeros((count, shape.heads, 0, 2 * shape.width // shape.heads))
        self.rows, self.reach = torch.arange(count), 1

    def inputs(self, new: Tensor) -> Tensor:
        joined = torch.cat([new, self._inputs[self.rows]], 1)
        self._inputs[self.rows] = joined[:, :2]
        return joined

    def pairs(self, new: Tensor) -> Tensor:
        if self._pairs.shape[2] < self.reach:
            self._pairs = functional.pad(self._pairs, (0, 0, 0, 32))
        joined = torch.cat([new, self._pairs[:, :, : self.reach - 1].index_select(0, self.rows)], 2)
        self._pairs[:, :, : self.reach].index_copy_(0, self.rows, joined)
        return joined


class _SmallStream:
    def __init__(self, network: SmallNetwork) -> None:
        self._network = network
        self._pasts: list[_Past] = []

    def feed(self, tokens: Tensor) -> Tensor:
        network, shape, blank = self._network, self._network.shape, len(self._network.closes)
        if not self._pasts:
            self._pasts = [_Past(shape, len(tokens), network.head.weight) for _ in network.layers]
            self._rows = torch.arange(len(tokens), device=tokens.device)
            self._counts = torch.zeros_like(self._rows)
            self._states = network.head.weight.new_zeros((len(tokens), 2 * shape.width))
            self._so_far = tokens.new_full((len(tokens), shape.span), blank)
        for token in tokens.T:
            self._so_far = torch.cat([self._so_far[:, 1:], token[:, None]], 1)
            ends = network.closes[token] | (self._so_far[:, 0] != blank) | (self._counts[self._rows] == 0)
            if ends.any():
                rows = self._rows[ends]
                self._counts[rows] += 1
                for past in self._pasts:
                    past.rows, past.reach = rows, min(int(self._counts[rows].max()), shape.window)
                self._states[rows] = network.think(self._so_far[ends, None], self._pasts)[:, 0]
                self._so_far[ends] = blank
        return network.predict(network.opening(self._so_far), self._states[self._rows])

    def keep(self, rows: Tensor) -> None:
        self._rows, self._so_far = self._rows[rows], self._so_far[rows]
