"""Clips in milder clutter than the street composites: the Weizmann silhouettes, shaded and laid on other photos.

The recipe follows from statistics of the wall and street composites alone. People are shaded as they are there, and
the ground's tone and mean gradient lie halfway between the two.
"""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image
from scipy.ndimage import center_of_mass, find_objects, gaussian_filter

CLIP_NAME = re.compile(r"(?P<group>[a-z]+)_(?P<label>bend|jack|p?jump|run|side|skip|walk|wave\d)\d?")
SIZE = (180, 144)
# In grey levels. The wall's tone is 128 and its gradient 5.9; the street's are 163 and 9.3, and it deviates by 44.
GROUND_TONE, GROUND_GRADIENT, MOST_GROUND_DEVIATION = 145, 7.6, 44
CLOTHING_TONES, CLOTHING_TEXTURE, SENSOR_NOISE = (32, 82), 10, 2


def milder_clutter(data: Path, seed: int = 0) -> tuple[list[tuple[str, bytes]], list[dict]]:
    """The clips, and the rows of their labels.csv."""
    rng, files, rows = np.random.default_rng(seed), [], []
    grounds = _grounds(sorted([*data.glob("uiuc-cars/test/*"), *data.glob("signs/*/*.jpg")]), rng)
    for name, masks in np.load(data / "weizmann" / "silhouettes.npz").items():
        ground, clothing, frames = next(grounds), _clothing(rng), []
        for frame, mask in enumerate(masks > 0):
            ((down, across),) = find_objects(mask.astype(np.uint8))
            box = {"x": across.start, "y": down.start, "w": across.stop - across.start, "h": down.stop - down.start}
            rows.append({"name": f"{name}.mp4", **CLIP_NAME.fullmatch(name).groupdict(), "frame": frame, **box})
            top, left = SIZE[1] - (down.start + down.stop) // 2, SIZE[0] - round(center_of_mass(mask)[1])
            person, share = clothing[top:, left:][: SIZE[1], : SIZE[0]], gaussian_filter(mask * 1.0, 0.7)
            frames.append(ground + share * (person - ground) + rng.normal(0, SENSOR_NOISE, mask.shape))
        files.append((f"{name}.mp4", _encoded(frames)))
    return files, rows


def _grounds(photos: list[Path], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """A part of each photo in turn, unless it would need more contrast than the street has to reach the gradient."""
    for at in rng.permutation(len(photos)):
        photo = Image.open(photos[at]).convert("L")
        sides = np.multiply(SIZE, np.divide(photo.size, SIZE).min())
        corner = rng.random(2) * (photo.size - sides).clip(0)
        part = np.asarray(photo.resize(SIZE, box=(*corner, *np.minimum(corner + sides, photo.size))), float)
        part = (part - part.mean()) * GROUND_GRADIENT / np.hypot(*np.gradient(part)).mean()
        if part.std() <= MOST_GROUND_DEVIATION:
            yield (GROUND_TONE + part).clip(0, 255)


def _clothing(rng: np.random.Generator) -> np.ndarray:
    """A mottled sheet twice the frame's size, of one tone above its middle and another below."""
    texture = gaussian_filter(rng.standard_normal((2 * SIZE[1], 2 * SIZE[0])), 2)
    return np.repeat(rng.uniform(*CLOTHING_TONES, 2), SIZE[1])[:, None] + CLOTHING_TEXTURE * texture / texture.std()


def _encoded(frames: list[np.ndarray]) -> bytes:
    with av.open(buffer := io.BytesIO(), "w", "mp4") as container:
        stream = container.add_stream("libx264", 25, {"crf": "16", "threads": "1"}, width=SIZE[0], height=SIZE[1])
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.clip(0, 255).astype(np.uint8), "gray")))
        container.mux(stream.encode())
    return buffer.getvalue()
