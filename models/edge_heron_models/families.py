"""The model families that a manifest can describe."""

from edge_heron_models.heron_git import HeronGitSpec

ModelSpec = HeronGitSpec
