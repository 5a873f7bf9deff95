"""Arrays as PNG images inside the page."""

import struct
import zlib
from base64 import b64encode

import numpy as np
from markupsafe import Markup

from evo.report.drawing.markup import tag
from evo_core.plots import Images
from evo_core.types import Floats

SMALLEST, LARGEST = 96, 320  # pixels along the longer side


def draw_images(gallery: Images) -> Markup:
    items = []
    for name, pixels in gallery.images:
        stride = -(-max(pixels.shape[:2]) // LARGEST)
        pixels = pixels[::stride, ::stride]
        width = pixels.shape[1] * max(1, SMALLEST // max(pixels.shape[:2]))
        source = "data:image/png;base64," + b64encode(_png(pixels)).decode()
        items.append(tag("li", tag("img", src=source, alt=name, width=width), tag("bdi", name)))
    return tag("ul", *items, class_="gallery")


def _png(pixels: Floats) -> bytes:
    height, width = pixels.shape[:2]
    lines = (np.nan_to_num(pixels).clip(0, 1) * 255).round().astype(np.uint8).reshape(height, -1)
    chunks = [
        b"IHDR" + struct.pack(">IIBB3x", width, height, 8, 2 if pixels.ndim == 3 else 0),  # RGB or grey
        b"IDAT" + zlib.compress(np.pad(lines, ((0, 0), (1, 0))).tobytes()),  # a line starts with its filter
        b"IEND",
    ]
    framed = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
