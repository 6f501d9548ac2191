"""A toy checkpoint and a toy benchmark, so that most tests need no outside data."""

import json
import random

from PIL import Image

from tests.support.data import write_rows

QUESTIONS = [
    ("conv", "何が写っていますか？"),
    ("detail", "この画像について詳しく説明してください。"),
    ("complex", "Why is the sky this colour?"),
]
CONFIG = {
    "model_type": "git_japanese_stablelm_alpha",
    "hidden_size": 256,  # the least that K-quants accept
    "num_attention_heads": 4,
    "num_hidden_layers": 2,
    "vocab_size": 384,
    "max_position_embeddings": 512,
    "layer_norm_eps": 1e-5,
    "rotary_emb_base": 10000,
    "rotary_pct": 0.25,
    "rotary_scale_base": 128,
    "vision_config": {
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_attention_heads": 2,
        "num_hidden_layers": 2,
        "image_size": 168,  # 145 tokens: more than one prefill chunk
        "patch_size": 14,
    },
}


def write_checkpoint(folder, seed=0, **changes):
    import sentencepiece

    from perf.random_heron import write_checkpoint

    tokenizer = folder.with_suffix(".model")
    with tokenizer.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([f"##human: {text} ##gpt: 赤い円です。" for _, text in QUESTIONS]),
            model_writer=file,
            model_type="bpe",
            vocab_size=CONFIG["vocab_size"] - 1,  # one short, as in the real model
            byte_fallback=True,
            character_coverage=1.0,
            add_dummy_prefix=False,
            remove_extra_whitespaces=False,
            normalization_rule_name="identity",
            pad_id=0,
            unk_id=1,
            bos_id=2,
            eos_id=3,
            minloglevel=2,
        )
    write_checkpoint(CONFIG | changes, tokenizer, folder, seed=seed)
    return folder


def picture(seed, size=(96, 64)):
    return Image.frombytes("RGB", (6, 4), random.Random(seed).randbytes(72)).resize(size)


def write_benchmark(folder, images=3):
    (folder / "images").mkdir(parents=True)
    rows = []
    for number in range(images):
        picture(number).save(folder / "images" / f"{number}.png")
        for category, text in QUESTIONS:
            rows.append(
                {
                    "question_id": len(rows),
                    "image": f"{number}.png",
                    "category": category,
                    "image_category": ("art", "food")[number % 2],
                    "context": f"色の模様 {number} です。",
                    "text": text,
                }
            )
    write_rows(folder / "questions_ja.jsonl", rows)
    write_rows(
        folder / "answers_gpt4.jsonl", [{"question_id": i, "text": f"正解 {i}"} for i in range(len(rows))]
    )
    rules = {
        category: {"role": "Assistant", "prompt": "Mark both from 1 to 10."} for category, _ in QUESTIONS
    }
    (folder / "rule.json").write_text(json.dumps(rules))
    return folder
