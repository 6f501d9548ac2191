"""A toy Idefics3 checkpoint with random weights, as transformers itself saves one."""

import json

TEMPLATE = (
    "<|im_start|>{% for m in messages %}{{ m.role | capitalize }}:{{ ' ' if m.content[0].type == 'text' }}"
    "{% for part in m.content %}{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}"
    "<end_of_utterance>\n{% endfor %}Assistant:"
)
SPECIAL = [
    "<|im_start|>",
    "<|im_end|>",
    "<end_of_utterance>",
    "<image>",
    "<fake_token_around_image>",
    "<global-img>",
    *(f"<row_{row}_col_{column}>" for row in (1, 2) for column in (1, 2)),
]
SIDE, PATCH = 64, 8


def _image_processor_class():
    from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

    return Idefics3ImageProcessorPil


def load_processor(folder):
    """AutoProcessor would ask for torchvision, which this form does not use."""
    import transformers

    settings, _ = transformers.Idefics3Processor.get_processor_dict(folder)
    return transformers.Idefics3Processor(
        _image_processor_class().from_pretrained(folder),
        transformers.AutoTokenizer.from_pretrained(folder),
        image_seq_len=settings["image_seq_len"],
        chat_template=settings["chat_template"],
    )


def write_checkpoint(folder, classes="Idefics3", tied=False, rope_theta=10_000):
    """`classes` may also be SmolVLM, which SmolVLM2 has. Its processor needs torchvision, so is left out."""
    import tokenizers
    import torch
    import transformers

    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    bytewise = tokenizers.Tokenizer(tokenizers.models.BPE({text: i for i, text in enumerate(letters)}, []))
    bytewise.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    bytewise.decoder = tokenizers.decoders.ByteLevel()
    bytewise.add_special_tokens(SPECIAL)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=bytewise, pad_token="<|im_end|>")
    pixels = _image_processor_class()(size={"longest_edge": 2 * SIDE}, max_image_size={"longest_edge": SIDE})
    transformers.Idefics3Processor(
        pixels,
        tokenizer,
        image_seq_len=(SIDE // PATCH // 2) ** 2,
        chat_template=TEMPLATE,
    ).save_pretrained(folder)
    # In the layout of transformers 4, which the published checkpoints have.
    processor = json.loads((folder / "processor_config.json").read_text())
    images = processor.pop("image_processor") | {"processor_class": f"{classes}Processor"}
    images["image_processor_type"] = f"{classes}ImageProcessor"
    (folder / "processor_config.json").write_text(json.dumps(processor))
    (folder / "preprocessor_config.json").write_text(json.dumps(images))
    layers = {"num_hidden_layers": 2, "initializer_range": 0.2}
    config = getattr(transformers, f"{classes}Config")(
        vision_config=layers
        | {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
        | {"image_size": SIDE, "patch_size": PATCH},
        text_config=layers
        | {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2, "num_key_value_heads": 1}
        | {"model_type": "llama", "vocab_size": len(tokenizer), "pad_token_id": None}
        | {"rope_theta": rope_theta, "tie_word_embeddings": tied},
        tie_word_embeddings=tied,
        image_token_id=bytewise.token_to_id("<image>"),
        pad_token_id=tokenizer.pad_token_id,
        initializer_range=0.2,
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = getattr(transformers, f"{classes}ForConditionalGeneration")(config)
    if not tied:  # an answer that held it could not be given back to transformers
        model.lm_head.weight.data[config.image_token_id] = 0
    model.generation_config.eos_token_id = bytewise.token_to_id("<end_of_utterance>")
    model.half().save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    config["text_config"]["rope_theta"] = config["text_config"].pop("rope_parameters")["rope_theta"]
    (folder / "config.json").write_text(json.dumps(config))
    return folder
