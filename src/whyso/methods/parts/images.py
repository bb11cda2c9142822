"""An image's segments, and the images in which some of them are filled in."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from whyso.data.arguments import validate_integer
from whyso.data.arrays import Array, Bools, Ints
from whyso.methods.parts.compute import PartMethod, PartOptions, explain_parts
from whyso.methods.parts.result import ImageExplanation

DEFAULT_SEGMENT_COUNT, MIN_SEGMENT_PIXELS = 50, 4
MAX_BATCH_BYTES = 2**23


def explain_image(
    predict: Any,
    image: Any,
    segments: Any = None,
    method: PartMethod = "shap",
    *,
    fill: Any = None,
    output: Hashable | None = None,
    budget: int | None = None,
    seed: int = 0,
) -> ImageExplanation:
    """Split the prediction for one image between its segments.

    Args:
        predict: A function from an array of images to numbers, or a fitted model that takes one.
            The images have the shape and the dtype of `image`.
        image: Height × width, or height × width × 1 to 4 channels.
        segments: An integer id for each pixel (height × width). Otherwise scikit-image finds about
            this number of segments; by default, 50.
        method, output, budget, seed: As in `explain_text`.
        fill: What replaces a masked segment: a number, a colour or another image. By default, the
            image's mean colour.

    Returns:
        An `ImageExplanation`, with `features`, `values`, `stderr`, `base` and `prediction`.

    Example:
        >>> total = lambda images: images.sum(axis=(1, 2))
        >>> whyso.explain_image(total, [[1, 2], [3, 4]], [[0, 0], [1, 1]], fill=0).values.tolist()
        [3.0, 7.0]
    """
    pixels = _validate_image(image)
    background = _create_background(pixels, fill)
    is_count = segments is None or isinstance(segments, Integral)
    segments = _find_segments(pixels, segments) if is_count else np.array(segments)
    if segments.shape != pixels.shape[:2] or segments.dtype.kind not in "iub":
        raise ValueError(
            f"`segments` has shape {segments.shape} and dtype {segments.dtype}. Pass an integer id "
            f"for each pixel, in shape {pixels.shape[:2]}."
        )
    ids, indices = np.unique(segments, return_inverse=True)
    indices = np.broadcast_to(indices.reshape(segments.shape).T, pixels.shape[::-1]).T.copy()

    def apply_masks(masks: Bools) -> Array:
        return np.where(masks.take(indices, axis=1), pixels, background)

    batch_size = max(MAX_BATCH_BYTES // pixels.nbytes, 8)
    options = PartOptions(method, output, budget, seed)
    create_result = partial(
        ImageExplanation, features=ids.tolist(), image=pixels, segments=segments
    )
    return explain_parts(predict, apply_masks, len(ids), batch_size, options, create_result)


def _validate_image(image: Any) -> Array:
    """Return a copy of `image` as an array."""
    pixels = np.array(image)
    has_layout = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)
    if not (has_layout and pixels.size and pixels.dtype.kind in "iubf"):
        raise ValueError(
            f"`image` has shape {pixels.shape} and dtype {pixels.dtype}. Pass the numbers of one "
            "image: height × width, or height × width × up to 4 channels."
        )
    if not np.isfinite(pixels).all():
        raise ValueError("`image` has missing or infinite pixels. Replace them with numbers.")
    return pixels


def _create_background(pixels: Array, fill: Any) -> Array:
    """Return the image that masked pixels come from, in the dtype of `pixels`."""
    try:
        values = pixels.mean(axis=(0, 1), dtype=float) if fill is None else np.array(fill, float)
        values = np.broadcast_to(values, pixels.shape)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"`fill` must be a number, a colour or an image that fits shape {pixels.shape}."
        ) from error
    with np.errstate(invalid="ignore"):
        background = (values if pixels.dtype.kind == "f" else values.round()).astype(pixels.dtype)
    if not np.allclose(background, values, rtol=1e-3, atol=0.5):
        raise ValueError(f"`fill` has values that the image's dtype, {pixels.dtype}, cannot hold.")
    return np.ascontiguousarray(background)


def _find_segments(pixels: Array, count: Any) -> Ints:
    """Return SLIC superpixels of the grey or colour channels, without any alpha channel."""
    try:
        from skimage.segmentation import slic
    except ImportError as error:
        raise ImportError(
            'Finding segments needs scikit-image: pip install "whyso[image]", or pass `segments`.'
        ) from error
    if count is None:
        count = np.clip(np.prod(pixels.shape[:2]) // MIN_SEGMENT_PIXELS, 1, DEFAULT_SEGMENT_COUNT)
    channels = np.atleast_3d(pixels).astype(float)
    is_colour = channels.shape[2] >= 3
    # slic rescales to 0-1, and converts three channels to Lab, whose range is 100 times that.
    options = {"compactness": 20 if is_colour else 0.3, "start_label": 0}
    channels = channels[..., : 3 if is_colour else 1]
    return np.asarray(slic(channels, validate_integer("segments", count, 1), **options))
