"""A sweep's decision, put into words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from edge_heron.records.cards import Card
from edge_heron.records.sweeps import Candidate, SweepRecord
from edge_heron.reports import cards
from edge_heron.reports.contest import Contest
from edge_heron.reports.decision import Decision
from edge_heron.reports.field_figures import field_scores
from edge_heron.reports.figures import interval_text
from edge_heron.reports.leaderboard import RunReport
from edge_heron.scoring.baseline import ConstantAnswer
from edge_heron.text.flags import as_flags
from edge_heron.text.language import tr
from edge_heron_models.errors import one_line


@dataclass(frozen=True)
class Advice:
    record: SweepRecord
    candidates: Sequence[Candidate]
    decision: Decision
    contest: Contest
    constant: ConstantAnswer | None
    entries: Mapping[str, RunReport]
    """By run."""

    def card(self, subject: str) -> Card:
        decision = self.decision
        card = self.description(decision.best, subject) if decision.best else Card(subject, "")
        return replace(
            card,
            headline=self._headline(),
            tone="ship" if decision.outcome == "ship" else "open" if self._is_open else "none",
            reasons=list(map(as_flags, self._reasons())),
        )

    def description(self, candidate: Candidate, subject: str) -> Card:
        """Of any one candidate, with no verdict."""
        scored = self.contest.scores.get(candidate.run, {})
        return Card(
            subject=subject,
            headline=self.title(candidate),
            run=candidate.run,
            result=cards.result_sentence(candidate, self.contest.questions, scored),
            facts=cards.cost_facts(candidate),
            fields=field_scores(scored),
            comparisons=list(self._comparisons(candidate)),
            cautions=[
                *self._cautions(candidate),
                *cards.trouble(candidate, self.entries.get(candidate.run), self.contest.questions, scored),
            ],
            conditions=self._conditions(candidate),
        )

    def title(self, candidate: Candidate) -> str:
        """Its name in the table, which leaves out a model that all the candidates share."""
        has_model = len({each.model for each in self.candidates}) > 1
        return candidate.name if has_model else f"{candidate.model} {candidate.name}"

    @property
    def _is_open(self) -> bool:
        return self.decision.outcome in ("best", "unproven", "unclear", "unscored")

    @property
    def _may_beat_the_constant(self) -> bool:
        most = max(each.score_at_most or 0 for each in self.candidates if not each.excluded)
        return self.constant is not None and round(most - self.constant.score, 6) > 0

    def _headline(self) -> str:
        name = self.title(self.decision.best) if self.decision.best else ""
        match self.decision.outcome:
            case "ship":
                return tr("Ship {name}.", name=name)
            case "best":
                return tr("The best candidate is {name}.", name=name)
            case "none fits" if all(each.failure for each in self.candidates):
                return tr("Every candidate failed.")
            case "none fits":
                return tr("No candidate meets the limits.")
            case "no better than constant" if self._may_beat_the_constant:
                return tr("{name} is the best so far, but is not shown to be good enough.", name=name)
            case "unproven":
                return tr("{name} is the best so far, but is not shown to be good enough.", name=name)
            case "unclear":
                return tr("{name} leads so far, but it is too early to choose.", name=name)
            case "unscored":
                return tr("There are no scores to decide by yet.")
        return tr("No candidate is good enough. The best is {name}.", name=name)

    def _reasons(self) -> Iterator[str]:
        best, outcome, least = self.decision.best, self.decision.outcome, self.record.min_score
        if outcome == "none fits":
            yield tr(
                "The table says why each is out. Add a smaller model or quantization, or raise the limits."
            )
        if outcome == "unscored" and not best:
            yield tr("Only scores can choose among models or prompts. To get them, run edge-heron sync.")
        if best is None:
            return
        if outcome == "no better than constant" and self.constant:
            yield tr(
                "Giving the answer {answer} every time would score {score:.1f}, and no candidate does "
                "better.",
                answer=one_line(self.constant.text, 60),
                score=self.constant.score,
            )
            if self._may_beat_the_constant:
                yield tr(
                    "Unclear answers could change that. To settle them, mark them or run edge-heron sync "
                    "--unclear."
                )
            return
        if outcome == "below minimum":
            yield tr(
                "You asked for a score of {least:g} or more. Try a larger model or another prompt.",
                least=least,
            )
            return
        yield from self._against_the_minimum(best)
        yield from self._why_chosen(best)
        if self.decision.rival:
            yield tr(
                "Unclear answers could put either it or {rival} ahead. To settle them, mark them or run "
                "edge-heron sync --unclear.",
                rival=self.decision.rival.name,
            )

    def _against_the_minimum(self, best: Candidate) -> Iterator[str]:
        figures = {"least": self.record.min_score, "sure": best.score_at_least, "n": self.contest.size}
        if best.score is None:
            yield tr("Scores are not in yet, and may change this. To get them, run edge-heron sync.")
        elif self.record.min_score is None:
            yield tr("No pass mark was set with `min_score`, so this does not say that it is good enough.")
        elif best.score_at_least is None:
            yield tr(
                "One photo cannot show that it reaches the score of {least:g} that you asked for.", **figures
            )
        elif best.score_at_least < self.record.min_score:
            yield tr(
                "You asked for a score of {least:g}. Allowing for luck, its true score could be as low as "
                "{sure:.1f}. "
                "More scored photos would narrow that down.",
                **figures,
            )
        elif self.contest.size > 1:
            yield tr(
                "You asked for a score of {least:g}. Even allowing for luck in the best of {n} candidates, "
                "its true score is very likely {sure:.1f} or more.",
                **figures,
            )
        else:
            yield tr(
                "You asked for a score of {least:g}, and its true score is very likely {sure:.1f} or more.",
                **figures,
            )

    def _why_chosen(self, best: Candidate) -> Iterator[str]:
        others = [each for each in self.candidates if each is not best and not each.excluded]
        if not others and len(self.candidates) > 1:
            yield tr("It is the only candidate that runs within the limits.")
        siblings = [each for each in others if each.variant == best.variant]
        higher = [each for each in others if (each.score or 0) > (best.score or 0)]
        top = max(higher, key=lambda each: each.score or 0, default=best)
        is_scored = best.score is not None and any(each.score is not None for each in others)
        if is_scored and top is best and not any(each.excluded for each in self.candidates):
            yield tr("No other candidate scored higher.")
        elif is_scored and top is best:
            yield tr("No other candidate within the limits scored higher.")
        elif is_scored and top.variant == best.variant:
            yield tr("{name} scored higher, but that could be chance.", name=top.name)
        if self.record.prefer and others and best.score is not None:
            yield {
                "speed": tr("Where scores could not be told apart, speed decided, as you asked."),
                "size": tr("Where scores could not be told apart, size decided, as you asked."),
                "memory": tr("Where scores could not be told apart, memory decided, as you asked."),
            }[self.record.prefer]
        elif siblings:
            yield self._why_this_quantization(best, siblings)

    def _why_this_quantization(self, best: Candidate, siblings: Sequence[Candidate]) -> str:
        limit = self.record.max_kl
        if best.mean_kl is None:
            return tr(
                "Its drift from the original model was not measured, so the most precise quantization was "
                "chosen. To measure drift, sweep the checkpoint or add its f16 bundle or file."
            )
        if best.mean_kl > limit:
            return tr(
                "No quantization that scores well stays close to the original model, and it comes nearest."
            )
        close = [each for each in siblings if each.mean_kl is not None and each.mean_kl <= limit]
        if not close:
            return tr(
                "Of this model's quantizations, only it is shown to answer almost as the original does."
            )
        if best.latency_s and all(best.latency_s <= (each.latency_s or 0) for each in close):
            return tr(
                "Of this model's quantizations that answer almost as the original does, it is the fastest."
            )
        if all(best.bytes <= each.bytes for each in close):
            return tr(
                "Of this model's quantizations that answer almost as the original does, it is the smallest."
            )
        return tr(
            "It answers almost as the original model does, and no quantization as good is clearly faster."
        )

    def _comparisons(self, ours: Candidate) -> Iterator[str]:
        """With the best of another model, of another prompt or image size, and then of all the rest."""
        if ours.score is None:
            return
        rivals = [each for each in self.candidates if each is not ours and each.score is not None]
        rivals.sort(key=lambda each: -(each.score or 0))
        other_models = [each for each in rivals if each.model != ours.model]
        other_settings = [
            each for each in rivals if each.model == ours.model and each.variant != ours.variant
        ]
        shown = dict.fromkeys([*other_models[:1], *other_settings[:1], *rivals])
        for rival in list(shown)[: cards.MOST_COMPARISONS]:
            if (pair := self.contest.claim(ours, rival)).gap is not None:
                name = tr("{name} (outside the limits)", name=rival.name) if rival.excluded else rival.name
                yield cards.comparison_sentence(pair, name)
        if self.contest.size > 2:
            yield tr("These comparisons allow for luck among {n} candidates.", n=self.contest.size)

    def _cautions(self, ours: Candidate) -> Iterator[str]:
        scored, asked = len(self.contest.questions), len(self.contest.asked)
        if ours.score is not None and scored < asked:
            yield cards.partly_scored(scored, asked)
        if (entry := self.entries.get(ours.run)) and 0 < asked < entry.questions:
            yield tr(
                "This sweep asked only {n} of the benchmark's {all} questions.", n=asked, all=entry.questions
            )
        waiting = [each.name for each in self.candidates if each.score is None and not each.excluded]
        if ours.score is not None and waiting:
            yield tr(
                "There is no score yet for {names}, which may change this.", names=tr(", ").join(waiting)
            )
        if failed := [each.name for each in self.candidates if each.failure]:
            yield tr("These candidates failed, and were not compared: {names}.", names=tr(", ").join(failed))
        constant = self.constant
        if constant and (ours.score_at_least or 0) <= constant.score < (ours.score or 0):
            yield tr(
                "It is not clearly better than giving the same answer every time, which scores {score:.1f}.",
                score=constant.score,
            )
        if ours.mean_kl is not None and ours.mean_kl > self.record.max_kl:
            yield tr(
                "Its answers drift from the original model's by more than the limit (KL {kl:.2g}, limit "
                "{limit:g}).",
                kl=ours.mean_kl,
                limit=self.record.max_kl,
            )
        if ours.timing_warning:
            yield tr("The device was busy or hot while it was timed, so its latency is uncertain.")
        if ours.stamp and not ours.path:
            yield tr("Its files have changed since they were measured, so sweep again before you package it.")

    def _conditions(self, ours: Candidate) -> dict[str, str]:
        entry = self.entries.get(ours.run)
        drift = None
        if ours.mean_kl is not None:
            drift = tr("KL {kl:.2g} from {reference}", kl=ours.mean_kl, reference=ours.reference)
        found = {
            tr("95 % interval"): ours.interval and interval_text(ours.interval),
            tr("Prompt"): ours.prompt,
            tr("Image"): setting_text(ours.setting),
            tr("Device"): self.record.machine
            or (entry and entry.device and entry.device.machine)
            or tr("not recorded"),
            tr("Date"): self.record.date or tr("not recorded"),
            tr("Drift"): drift or tr("not measured"),
        }
        return {name: str(text) for name, text in found.items() if text}


def setting_text(setting: str) -> str:
    """A cache holds it in English."""

    def part(words: str) -> str:
        value, _, kind = words.rpartition(" ")
        known = {
            "untiled": tr("untiled"),
            "tokens": tr("{n} tokens", n=value),
            "encoder": tr("{precision} encoder", precision=value),
        }
        return known.get(kind, words)

    return tr(", ").join(map(part, setting.split(", ")))
