"""The files that tell llama-server and Ollama a run's settings."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge_heron.records.decoding import DEFAULT_MAX_NEW_TOKENS, Decoding
from edge_heron_models.errors import EdgeHeronError

MODEL_FILE, MMPROJ_FILE = "model.gguf", "mmproj.gguf"
_SAMPLING = (
    "temperature",
    "top_k",
    "top_p",
    "min_p",
    "repeat_penalty",
    "presence_penalty",
    "frequency_penalty",
    "seed",
)
"""Both programs sample by default, so each of these is stated, even where it is off."""
_SMOLVLM_IN_GO = (
    "<|im_start|>{{ if .System }}System: {{ .System }}<end_of_utterance>\n{{ end }}"
    "User: {{ .Prompt }}<end_of_utterance>\nAssistant:"
)


@dataclass(frozen=True)
class Setup:
    model_file: str
    decoding: Decoding
    question: str
    image_tokens: int | None
    prompt_tokens: int
    """The most that a measured question took, with its images."""
    is_smolvlm: bool

    @property
    def max_tokens(self) -> int:
        return self.decoding.max_new_tokens or DEFAULT_MAX_NEW_TOKENS

    @property
    def context(self) -> int:
        return max(4096, 2 * self.prompt_tokens + self.max_tokens)

    @property
    def sampling(self) -> dict[str, Any]:
        return {name: getattr(self.decoding, name) for name in _SAMPLING}


def write_all(folder: Path, setup: Setup) -> None:
    request = json.dumps(_request(setup), ensure_ascii=False, indent=2) + "\n"
    for name, text in {
        "Modelfile": _modelfile(setup),
        "serve.sh": _script(setup),
        "request.json": request,
    }.items():
        (folder / name).write_text(text, encoding="utf-8", newline="\n")
    (folder / "serve.sh").chmod(0o755)


def _request(setup: Setup) -> dict[str, Any]:
    """Neither program can hold a prompt or a schema, so each request must bring them."""
    decoding = setup.decoding
    image = {"type": "image_url", "image_url": {"url": "data:image/jpeg;base64,PHOTO"}}
    messages: list[Any] = [{"role": "system", "content": decoding.system}] if decoding.system else []
    messages.append(
        {"role": "user", "content": [image, {"type": "text", "text": decoding.asked(setup.question)}]}
    )
    body = {"model": "shipped", "messages": messages, "max_tokens": setup.max_tokens, **setup.sampling}
    body |= {
        name: value for name, value in (("stop", decoding.stop), ("logit_bias", decoding.logit_bias)) if value
    }
    if schema := decoding.json_schema:
        body["response_format"] = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    return body


def _script(setup: Setup) -> str:
    flags = {
        "model": setup.model_file,
        "mmproj": MMPROJ_FILE,
        "ctx-size": setup.context,
        "n-predict": setup.max_tokens,
    }
    flags |= {
        "temp" if name == "temperature" else name.replace("_", "-"): v for name, v in setup.sampling.items()
    }
    flags |= {"image-max-tokens": setup.image_tokens} if setup.image_tokens else {}
    flags["reasoning"] = "off"
    words = shlex.join(word for name, value in flags.items() for word in (f"--{name}", str(value)))
    return (
        "#!/bin/sh\n"
        "# Starts llama-server. Post request.json to /v1/chat/completions, with a photo's base64 in place of "
        "PHOTO.\n"
        'cd "$(dirname "$0")" || exit\n'
        f'exec "${{LLAMA_SERVER:-llama-server}}" {words} "$@"\n'
    )


def _modelfile(setup: Setup) -> str:
    decoding = setup.decoding
    lines = [
        "# In this folder, run: ollama create shipped",
        f"FROM ./{setup.model_file}",
        f"FROM ./{MMPROJ_FILE}",
    ]
    stops = list(decoding.stop)
    if setup.is_smolvlm:  # Ollama knows the other families' templates
        lines.append(f"TEMPLATE {_quoted(_SMOLVLM_IN_GO)}")
        stops.append("<end_of_utterance>")
    if decoding.system:
        lines.append(f"SYSTEM {_quoted(decoding.system)}")
    parameters = {"num_ctx": setup.context, "num_predict": setup.max_tokens, **setup.sampling}
    lines += [f"PARAMETER {name} {value}" for name, value in parameters.items()]
    lines += [f"PARAMETER stop {_quoted(text)}" for text in stops]
    return "\n".join(lines) + "\n"


def _quoted(text: str) -> str:
    if '"""' in text or text.endswith('"'):
        raise EdgeHeronError(
            "a Modelfile cannot hold a `system` or `stop` text that has three quotation marks, or ends in one"
        )
    return f'"""{text}"""'
