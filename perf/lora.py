"""Train a small LoRA of SmolVLM-256M with peft, convert it, and see whether its gain survives.

    python -m perf.lora WORK_FOLDER

It learns from pictures of the same kinds as `drawn`'s, and is scored on the first of `drawn`'s own, none of
which it has seen. The adapter stays in the work folder for the next time.
"""

import json
import random
import sys
from pathlib import Path
from typing import Any

import peft
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText

from edge_heron import api
from edge_heron.benchmarks.drawn.pictures import draw
from edge_heron.benchmarks.drawn.scenes import JAPANESE, KINDS, Dice
from edge_heron.benchmarks.load import load_benchmark
from edge_heron.events import ignore
from edge_heron.exchange.exporting import export_answers
from edge_heron.store.database import open_store
from edge_heron_convert.as_published import published_processor
from edge_heron_convert.source import open_source
from perf.measure import measure

BASE = "HuggingFaceTB/SmolVLM-256M-Instruct"
PICTURES_OF_EACH_KIND = 10
QUESTIONS = 72
ANSWER_TOKENS = 8


class Smol:
    """Untiled. The encoder is not trained, so each picture passes through it once."""

    def __init__(self) -> None:
        self.model = AutoModelForImageTextToText.from_pretrained(BASE, dtype=torch.float32)
        self.processor = published_processor(open_source(BASE, ignore), "idefics3")
        self.processor.image_processor.do_image_splitting = False
        self._features: dict[bytes, torch.Tensor] = {}

    def inputs(self, image: Image.Image, question: str) -> dict[str, Any]:
        parts = [{"type": "image", "image": image}, {"type": "text", "text": question}]
        options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True}
        given = self.processor.apply_chat_template(
            [{"role": "user", "content": parts}], return_tensors="pt", **options
        )
        if (key := image.tobytes()) not in self._features:
            with torch.no_grad():
                self._features[key] = self.model.model.get_image_features(given.pixel_values).pooler_output
        return {"input_ids": given.input_ids, "image_hidden_states": self._features[key]}


def examples() -> list[tuple[Image.Image, str, str]]:
    scored = load_benchmark("drawn")
    seen = {scored.open_image(question.image).tobytes() for question in scored.questions}
    chance, found = random.Random(0), []
    for kind, scene in KINDS.items():
        for number in range(PICTURES_OF_EACH_KIND):
            marks, facts = scene(Dice(f"training-{kind}-{number}"))
            image = draw(marks).convert("RGB")
            for fact in facts if image.tobytes() not in seen else ():
                options = chance.sample(fact.options, len(fact.options))
                spellings = fact.answer.split("|")
                languages = (
                    (fact.english, options, "Answer with the letter.", "Answer briefly.", spellings[0]),
                    (
                        fact.japanese,
                        [JAPANESE[option] for option in options],
                        "選択肢のアルファベットだけで答えてください。",
                        "簡潔に答えてください。",
                        spellings[0],
                    ),
                )
                for question, names, by_letter, briefly, words in languages:
                    lines = [f"{letter}. {name}" for letter, name in zip("ABCD", names, strict=False)]
                    text = "\n".join([question, *lines, by_letter if options else briefly])
                    found.append((image, text, "ABCD"[options.index(fact.answer)] if options else words))
    chance.shuffle(found)
    return found


def train(out: Path) -> None:
    torch.manual_seed(0)
    smol = Smol()
    config = peft.LoraConfig(r=8, lora_alpha=16, target_modules=r".*text_model.*_proj")
    adapted = peft.get_peft_model(smol.model, config)
    optimizer = torch.optim.AdamW([each for each in adapted.parameters() if each.requires_grad], lr=3e-4)
    for step, (image, question, answer) in enumerate(examples(), 1):
        given = smol.inputs(image, question)
        target = torch.tensor(smol.processor.tokenizer.encode(f" {answer}<end_of_utterance>"))
        given["input_ids"] = torch.cat([given["input_ids"], target[None, :-1]], dim=1)
        logits = adapted(**given, logits_to_keep=len(target), use_cache=False).logits[0]
        torch.nn.functional.cross_entropy(logits, target).backward()  # type: ignore[no-untyped-call]
        if step % 4 == 0:
            optimizer.step()
            optimizer.zero_grad()
    adapted.save_pretrained(out)


def same_as_peft(adapter: Path, ours: list[list[int]]) -> int:
    smol, benchmark = Smol(), load_benchmark("drawn")
    adapted = peft.PeftModel.from_pretrained(smol.model, adapter)
    same = 0
    for question, tokens in zip(benchmark.questions, ours, strict=False):
        given = smol.inputs(benchmark.open_image(question.image), question.text)
        whole = adapted.generate(**given, do_sample=False, max_new_tokens=ANSWER_TOKENS)
        same += whole[0, given["input_ids"].shape[1] :].tolist() == tokens
    return same


def main(work: Path) -> None:
    adapter, cache = work / "adapter", work / "cache.db"
    if not adapter.exists():
        train(adapter)
    for name, source in {"base": BASE, "tuned": str(adapter)}.items():
        api.convert(source, work / name, quant="f16", force=True)
        options = ("--bench", "drawn", "--limit", QUESTIONS, "--max-new-tokens", ANSWER_TOKENS, "--no-tiling")
        measure("run", "--model", work / name, "--name", name, "--replace", "--db", cache, *options)
    measure("compare", "base", "tuned", "--db", cache)
    with open_store(cache) as store:
        ours = [list(row["metadata"]["token_ids"]) for row in export_answers(store, "tuned")]
    print(json.dumps({"questions": len(ours), "same_as_peft": same_as_peft(adapter, ours)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
