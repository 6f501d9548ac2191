"""A package for llama-server and Ollama, and how far llama.cpp's own resizing moves its answers."""

import json
import shutil
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from edge_heron.device.extras import require_convert
from edge_heron.device.hardware import hardware_for
from edge_heron.engines.engine import ModelIdentity
from edge_heron.engines.local import LocalEngine
from edge_heron.events import Confirm, Listener, Progress
from edge_heron.jobs.ask import CutOffError, ask_one
from edge_heron.jobs.child import ChildJob
from edge_heron.jobs.package import stock_files
from edge_heron.jobs.package.choice import Choice
from edge_heron.jobs.package.stock_files import MMPROJ_FILE, MODEL_FILE
from edge_heron.records.cards import Card
from edge_heron.records.model import Model
from edge_heron.records.questions import JUDGE, Question, QuestionId
from edge_heron.records.runs import Run
from edge_heron.reports.differences import difference
from edge_heron.reports.figures import interval_text
from edge_heron.reports.pictures import Pictures
from edge_heron.runtime.llama.gguf_chat import ChatRules
from edge_heron.runtime.model import LocalModel
from edge_heron.runtime.resizing.image_rules import ImageMarkup, Resizing
from edge_heron.runtime.weights import Weights
from edge_heron.scoring.aggregate import pooled_score
from edge_heron.scoring.rules.lookup import score_by_rule
from edge_heron.store.connection import Store
from edge_heron.store.runs import run_answers
from edge_heron.text.language import tr
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key

USUAL_QUESTIONS = 32
_TASK = "Answering with llama.cpp's own resizing"


def require_exportable(run: Run) -> None:
    if run.model.family == "heron-git":
        raise EdgeHeronError(
            "llama-server and Ollama cannot run Heron-GIT: llama.cpp has no encoder for it, and its "
            "decoder's "
            "xPos positions and two-way attention over the image need edge-heron's runtime; drop `format`"
        )
    if run.decoding.no_repeat_ngram:
        raise EdgeHeronError(
            f"the run {run.name!r} used `no_repeat_ngram`, which llama.cpp lacks; run it without"
        )


@dataclass(frozen=True)
class _AsLlamaCpp(Weights):
    """A pair that is resized and prompted as llama.cpp's own programs do it."""

    image_tokens: int | None = None

    @cached_property
    def resizing(self) -> Resizing:
        own = Resizing()
        own.mtmd_tokens = (-1, self.image_tokens or -1)
        return own

    @property
    def chat_rules(self) -> ChatRules:
        return ChatRules(ImageMarkup(), None)


@dataclass(frozen=True)
class Export:
    choice: Choice
    model: Model
    weights: Weights
    folder: Path
    on_event: Listener
    with_answers: bool
    """The photos' names and what was read from them are the user's, so they go only when asked."""

    def write(self, store: Store, card: Card, pictures: Pictures, source: str | None, limit: int) -> Card:
        """Returns the card, with what was measured of these files."""
        at_hand = (q for q in self._spread() if all(map(pictures.place_of, q.images)))
        if not (questions := list(islice(at_hand, limit))):
            raise EdgeHeronError(
                f"the photos of {self.choice.run.name!r} are not on this machine, so the effect of "
                "llama.cpp's "
                "resizing cannot be measured; package it where it was run"
            )
        parts = self._write_pair(source)
        # A bundle's budget is written into its mmproj file.
        tokens = None if self.weights.spec else self.model.max_image_tokens
        pair = _AsLlamaCpp(**vars(Weights.of_gguf(parts, self.folder / MMPROJ_FILE)), image_tokens=tokens)
        now, cells = self._answers(pair, questions, pictures)
        held = run_answers(store, self.choice.run.name)
        before = {question.id: held[question.id].text for question in questions}
        decoding = self.choice.run.decoding
        texts = {question.text for question in self.choice.questions}
        setup = stock_files.Setup(
            parts[0].name, decoding, min(texts), tokens, cells, self.weights.spec is not None
        )
        stock_files.write_all(self.folder, setup)
        figures = _movement(questions, before, now)
        rows = [
            {"id": q.id, "images": q.images, "measured": before[q.id], "llama.cpp": now[q.id]}
            for q in questions
        ]
        text = json.dumps(
            figures | ({"answers": rows} if self.with_answers else {}), ensure_ascii=False, indent=2
        )
        (self.folder / "resizing.json").write_text(text + "\n", encoding="utf-8")
        # No verdict carries over to another runtime.
        headline = tr("{run}, exported for llama.cpp", run=self.choice.run.name)
        layout = tr("llama-server also lays JSON out in its own way, which can change more answers.")
        cautions = [*([layout] if decoding.enforced_schema else []), *card.cautions]
        return replace(card, headline=headline, tone="open", reasons=_sentences(figures), cautions=cautions)

    def _spread(self) -> list[Question]:
        """In an order that favours neither the first images nor the first questions."""
        return sorted(self.choice.questions, key=lambda question: content_key("stock", question.id))

    def _write_pair(self, source: str | None) -> list[Path]:
        weights, folder = self.weights, self.folder
        if weights.spec:
            require_convert("writing SmolVLM for llama.cpp")
            ChildJob(_convert, weights.folder, source, self.model, folder).finish(self.on_event)
            return [folder / MODEL_FILE]
        assert weights.encoder is not None
        shutil.copyfile(weights.encoder, folder / MMPROJ_FILE)
        names = [path.name for path in weights.decoder] if weights.decoder[1:] else [MODEL_FILE]
        return [
            shutil.copyfile(path, folder / name) for path, name in zip(weights.decoder, names, strict=True)
        ]

    def _answers(
        self, pair: Weights, questions: Sequence[Question], pictures: Pictures
    ) -> tuple[dict[QuestionId, str], int]:
        """Beside them, the most tokens that one question took."""
        run, hardware = self.choice.run, hardware_for(self.model)
        identity = ModelIdentity(MODEL_FILE, pair.fingerprint, run.model)
        decoding = replace(run.decoding, overlap=False)
        answers = {}
        cells = 0
        with closing(LocalEngine(LocalModel(pair, hardware), identity, hardware)) as engine:
            for done, question in enumerate(questions):
                self.on_event(Progress(_TASK, done, len(questions)))
                images = [image for name in question.images if (image := pictures.thumbnail(name, None))]
                try:
                    answer = ask_one(engine, images, question.text, decoding)
                except CutOffError as error:
                    answer = error.answer
                answers[question.id] = answer.text
                cells = max(cells, (answer.image_tokens or 0) + (answer.prompt_tokens or 0))
        self.on_event(Progress(_TASK, len(questions), len(questions)))
        return answers, cells


def _convert(
    bundle: Path, source: str | None, model: Model, out: Path, *, on_event: Listener, confirm: Confirm | None
) -> None:
    """Meant for a process of its own, which gives PyTorch's memory back."""
    from edge_heron_convert.stock_pair import write_stock_pair

    write_stock_pair(bundle, source, model, out / MODEL_FILE, out / MMPROJ_FILE, on_event)


def _movement(
    questions: Sequence[Question], before: dict[QuestionId, str], now: dict[QuestionId, str]
) -> dict[str, Any]:
    ruled = [question for question in questions if question.scorer != JUDGE and question.reference]
    old, new = ({q.id: score_by_rule(q, texts[q.id]) for q in ruled} for texts in (before, now))
    gap = difference(ruled, "llama.cpp", new, "measured", old) if ruled else None
    return {
        "questions": len(questions),
        "changed": sum(before[key].strip() != now[key].strip() for key in before),
        "score_as_measured": pooled_score(old),
        "score_under_llama_cpp": pooled_score(new),
        "difference_interval": gap and gap.gap_interval,
    }


def _sentences(figures: dict[str, Any]) -> list[str]:
    sentences = [
        tr(
            "The other figures here were measured under edge-heron. With llama.cpp's own resizing and prompt "
            "format, {changed} of {all} answers changed.",
            changed=figures["changed"],
            all=figures["questions"],
        )
    ]
    if figures["score_as_measured"] is not None:
        sentences.append(
            tr(
                "On those questions the score went from {before:.1f} to {now:.1f} (95 % interval of the "
                "change: "
                "{interval}).",
                before=figures["score_as_measured"],
                now=figures["score_under_llama_cpp"],
                interval=interval_text(figures["difference_interval"], signed=True),
            )
        )
    return sentences
