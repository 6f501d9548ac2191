"""How far one set of logits or embeddings lies from another."""

from dataclasses import dataclass

import numpy as np

from edge_heron.runtime.arrays import Floats


@dataclass
class LogitDrift:
    """Running totals over answers. Every token weighs the same."""

    tokens: int = 0
    agreeing: int = 0
    total_kl: float = 0.0
    max_logit_error: float = 0.0
    _squared_error: float = 0.0
    _squared_signal: float = 0.0

    def add(self, reference: Floats, other: Floats) -> None:
        """Both are [tokens, vocabulary], along the same tokens."""
        for expected, actual in zip(reference, other, strict=True):  # by row, to keep float64 copies small
            log_p, log_q = _log_softmax(expected), _log_softmax(actual)
            self.tokens += 1
            self.agreeing += int(expected.argmax() == actual.argmax())
            self.total_kl += max(0.0, float(np.sum(np.exp(log_p) * (log_p - log_q))))
            self.max_logit_error = max(self.max_logit_error, float(np.abs(expected - actual).max()))
            self._squared_error += float((log_p - log_q).var())
            self._squared_signal += float(log_p.var())

    @property
    def mean_kl(self) -> float:
        """KL(reference ‖ other) in nats."""
        return self.total_kl / self.tokens

    @property
    def top1_agreement(self) -> float:
        return self.agreeing / self.tokens

    @property
    def relative_error(self) -> float:
        """The error's spread over the logits' own. Unlike KL, it is as sharp on a model that is unsure."""
        return float(np.sqrt(self._squared_error / max(self._squared_signal, 1e-30)))


@dataclass
class EmbeddingDrift:
    tokens: int = 0
    total_cosine: float = 0.0
    min_cosine: float = 1.0
    max_error: float = 0.0

    def add(self, reference: Floats, other: Floats) -> None:
        a, b = (array.reshape(-1, array.shape[-1]).astype(np.float64) for array in (reference, other))
        cosines = (a * b).sum(1) / np.maximum(np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1), 1e-30)
        self.tokens += len(cosines)
        self.total_cosine += float(cosines.sum())
        self.min_cosine = min(self.min_cosine, float(cosines.min()))
        self.max_error = max(self.max_error, float(np.abs(a - b).max()))

    @property
    def mean_cosine(self) -> float:
        return self.total_cosine / self.tokens


def _log_softmax(logits: Floats) -> np.typing.NDArray[np.float64]:
    shifted = logits.astype(np.float64) - logits.max()
    return np.asarray(shifted - np.log(np.exp(shifted).sum()))
