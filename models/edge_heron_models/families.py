"""The model families that a manifest can describe."""

from typing import Annotated

from pydantic import Field

from edge_heron_models.heron_git import HeronGitSpec
from edge_heron_models.idefics3 import Idefics3Spec

ModelSpec = Annotated[HeronGitSpec | Idefics3Spec, Field(discriminator="family")]
