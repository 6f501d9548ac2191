"""The built-in benchmarks whose pictures are drawn on the device."""

NAME = "drawn"
TAGS = "tags"
