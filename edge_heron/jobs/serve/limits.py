"""How much a request may hold. Together these keep it within 300 MB: see `python -m perf.serving memory`."""

MAX_BODY_BYTES = 32_000_000
MAX_BYTES_BESIDE_IMAGES = 2_000_000
MAX_JSON_VALUES = 50_000
MAX_MESSAGES = 256
MAX_PARTS = 1024
MAX_TEXT_BYTES = 200_000  # a tokenizer takes hundreds of bytes for each
MAX_IMAGES = 16
MAX_PIXELS_IN_ALL = 37_000_000  # once decoded: three photos of 12 megapixels
IMAGE_ROOM_BYTES = 288_000_000
"""For the images' files, those that are decoded, and the work of decoding the next."""
LEAST_IMAGE_ROOM_BYTES = 140_000_000  # a JPEG of 64 megapixels in the largest file
METADATA_BYTES = 4_000_000
"""What the images' metadata may take beyond their room."""
