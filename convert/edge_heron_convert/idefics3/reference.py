"""SmolVLM as transformers runs it, but a tile at a time, and with an image's questions in one pass."""

from collections.abc import Iterator, Sequence

import torch
from PIL import Image

from edge_heron.events import Listener, Progress
from edge_heron.records.messages import question_about
from edge_heron.runtime.arrays import Floats
from edge_heron_convert.family import Case
from edge_heron_convert.onnx_family import pack
from edge_heron_convert.transformers_reference import RUNNING, TransformersReference


class Idefics3Reference(TransformersReference):
    def embed(self, image: Image.Image) -> Floats:
        pixels = self._inputs(question_about(image, "?"))["pixel_values"]
        tiles = [self._model.model.get_image_features(tile[None, None]).pooler_output for tile in pixels[0]]
        return torch.cat(tiles).numpy()

    def logits(self, cases: Sequence[Case], on_event: Listener) -> Iterator[Floats]:
        look_up = self._model.get_input_embeddings()
        for done, case in enumerate(cases, 1):
            blank = Image.new("RGB", case.image_size)
            whole = [self._inputs(question_about(blank, text))["input_ids"][0] for text in case.questions]
            is_image = whole[0] == self._image_id
            end = int(is_image.nonzero().max()) + 1
            prefix = look_up(whole[0][:end])
            prefix[is_image[:end]] = torch.from_numpy(case.embeddings).flatten(0, 1)
            packed = pack(prefix, [ids[end:].tolist() for ids in whole], case.answers, look_up)
            hidden = self._model.model.text_model(
                inputs_embeds=packed.hidden[None],
                position_ids=packed.positions[None],
                attention_mask=torch.where(packed.mask, 0.0, -torch.inf)[None, None],
                use_cache=False,
            ).last_hidden_state[0]
            on_event(Progress(RUNNING, done, len(cases)))
            for rows in packed.answer_rows:
                yield self._model.lm_head(hidden[rows]).numpy()
