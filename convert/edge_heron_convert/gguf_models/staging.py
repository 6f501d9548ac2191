"""The folder that llama.cpp's converter is given: a checkpoint's weights and settings, and no code."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from sentencepiece import sentencepiece_model_pb2

from edge_heron.events import Listener, Progress
from edge_heron_convert.as_published import plain, write_tokenizer
from edge_heron_convert.checkpoint import Checkpoint
from edge_heron_convert.merging import HEAD, MergedCheckpoint
from edge_heron_convert.source import CONFIG, Source
from edge_heron_models.jsonfile import read_object

_SHARD_BYTES = 500_000_000


def stage(
    source: Source, checkpoint: Checkpoint, model: Any, processor: Any, folder: Path, on_event: Listener
) -> None:
    folder.mkdir()
    config: dict[str, Any] = plain(read_object(source.folder / CONFIG)) | {
        "architectures": [type(model).__name__]
    }
    if any(name.endswith(HEAD) for name in checkpoint.shapes):
        for part in (config, config.get("text_config") or {}):
            part["tie_word_embeddings"] = False
    _write(folder / CONFIG, config)
    # With its defaults, of which the converter knows only some.
    _write(folder / "preprocessor_config.json", plain(json.loads(processor.image_processor.to_json_string())))
    (folder / "chat_template.jinja").write_text(processor.chat_template, encoding="utf-8")
    _stage_tokenizer(source, model.config.model_type, processor.tokenizer, folder)
    if checkpoint.is_plain:
        shards = {name: str(checkpoint.shard_of(name).absolute()) for name in checkpoint.shapes}
    else:
        shards = _write_weights(checkpoint, folder, on_event)
    _write(folder / "model.safetensors.index.json", {"weight_map": shards})


def _write(path: Path, value: object) -> None:
    path.write_text(json.dumps(value), encoding="utf-8")


def _write_weights(checkpoint: Checkpoint, folder: Path, on_event: Listener) -> dict[str, str]:
    """A merged tensor stays in float32: bfloat16 would round away much of a small update."""
    task = "Merging the weights" if isinstance(checkpoint, MergedCheckpoint) else "Copying the weights"
    shards: dict[str, str] = {}
    held = {}
    for done, name in enumerate(checkpoint.shapes, 1):
        # The pass for the encoder leaves out whatever is under `language_model`.
        held[f"language_model.{name}" if name == HEAD else name] = (
            checkpoint.stored(name).contiguous().clone()
        )
        if sum(tensor.nbytes for tensor in held.values()) > _SHARD_BYTES or done == len(checkpoint.shapes):
            file = f"model-{done}.safetensors"
            save_file(held, folder / file)
            shards |= dict.fromkeys(held, file)
            held.clear()
        on_event(Progress(task, done, len(checkpoint.shapes)))
    return shards


def _stage_tokenizer(source: Source, model_type: str, tokenizer: Any, folder: Path) -> None:
    write_tokenizer(source, folder)
    added = {index: token.__getstate__() for index, token in tokenizer.added_tokens_decoder.items()}
    path = folder / "tokenizer_config.json"
    # The converter finds added and special tokens by these two, which transformers 5 does not save whole.
    special = [token["content"] for token in added.values() if token["special"]]
    tables = {"added_tokens_decoder": added, "extra_special_tokens": special}
    _write(path, read_object(path) | tables | {"tokenizer_class": "TokenizersBackend"})
    if published := source.settings_files().get("tokenizer.model"):
        shutil.copyfile(published, folder / "tokenizer.model")
    elif model_type == "gemma3":
        (folder / "tokenizer.model").write_bytes(_as_sentencepiece(read_object(folder / "tokenizer.json")))


def _as_sentencepiece(tokenizer: dict[str, Any]) -> bytes:
    """The converter needs Gemma 3's tokenizer.model, which transformers 5 does not save with a fine-tune."""
    model = sentencepiece_model_pb2.ModelProto()
    model.trainer_spec.model_type = model.trainer_spec.BPE
    model.trainer_spec.byte_fallback = True
    kinds = model.SentencePiece
    ranks: dict[str, int] = {}
    for rank, merge in enumerate(tokenizer["model"]["merges"]):
        ranks.setdefault(merge.replace(" ", "") if isinstance(merge, str) else "".join(merge), rank)
    vocabulary = tokenizer["model"]["vocab"]
    for piece in sorted(vocabulary, key=vocabulary.get):
        kind = kinds.BYTE if re.fullmatch(r"<0x[0-9A-F]{2}>", piece) else kinds.NORMAL
        kind = kinds.UNKNOWN if piece == tokenizer["model"].get("unk_token") else kind
        model.pieces.add(piece=piece, score=-ranks.get(piece, len(tokenizer["model"]["merges"])), type=kind)
    return bytes(model.SerializeToString())
