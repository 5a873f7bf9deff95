"""Small folders of scenes, saved as a user might."""

import numpy as np
import pandas as pd
from PIL import Image

from evo_core.families.crf import shapes

NAMES = np.array(shapes.CLASSES.names)
CLASSES = "id,name\n0,background\n" + "".join(f"{at},{name}\n" for at, name in enumerate(NAMES, 1))


def boxes_of(mask):
    found = ((NAMES[code - 1], *np.nonzero(mask == code)) for code in np.unique(mask[mask > 0]))
    return "; ".join(f"{name} {x.min()} {y.min()} {x.max() + 1} {y.max() + 1}" for name, y, x in found)


def write_scenes(folder, count):
    """In turn, an image has a mask, boxes or only a caption. Returns labels.csv, the images and the masks."""
    images, notes = shapes.generate(f"generator:shapes:{count}", np.random.default_rng(0))
    rows = []
    for at, (image, note) in enumerate(zip(images, notes, strict=True)):
        Image.fromarray(image).save(folder / f"scene {at}.png")
        Image.fromarray(note.mask).save(folder / f"mask {at}.png")
        more = [{"mask": f"mask {at}.png"}, {"boxes": boxes_of(note.mask)}, {}][at % 3]
        rows.append({"image": f"scene {at}.png", "labels": " ".join(NAMES[note.present]), **more})
    table = pd.DataFrame(rows)
    table.to_csv(folder / "labels.csv", index=False)
    (folder / "classes.csv").write_text(CLASSES)
    return table, images, [note.mask for note in notes]
