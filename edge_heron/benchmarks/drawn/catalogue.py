"""The built-in benchmark whose pictures are drawn on the device."""

NAME = "drawn"
