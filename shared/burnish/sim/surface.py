"""Laser-cleaned steel: seeded height maps with a known Ra, and their rendered images.

Ra affects the image only through the surface slopes. The crater size, the mix of craters, grain and
pits, the stains, the lighting, the focus and the noise all vary independently of it.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Field = NDArray[np.float32]
Shape = tuple[int, int]

PIXEL_UM = 4.0
RA_RANGE_UM = (0.8, 6.3)
_FULL_WELL_ELECTRONS = 8000


@dataclass(frozen=True)
class Lighting:
    """An oblique lamp, and a camera normal to the surface."""

    azimuth_deg: float = 45
    elevation_deg: float = 50
    exposure: float = 1
    vignetting: float = 0.15
    blur_px: float = 0.7
    read_noise: float = 1.5

    @classmethod
    def sample_variation(cls, rng: np.random.Generator) -> Lighting:
        """Sample a station's long-term drift: lamp ageing, mount movement and slight defocus."""
        return cls(
            azimuth_deg=rng.uniform(30, 60),
            elevation_deg=rng.uniform(48, 52),
            exposure=rng.uniform(0.8, 1.2),
            vignetting=rng.uniform(0.05, 0.25),
            blur_px=rng.uniform(0.6, 0.9),
            read_noise=rng.uniform(1, 3),
        )


@dataclass(frozen=True)
class Specimen:
    """`tiles_um` is the true Ra of 4 x 4 tiles."""

    image: NDArray[np.uint8]
    ra_um: float
    tiles_um: Field


def specimen(
    seed: int, shape: Shape = (480, 640), ra_um: float | None = None, zoom: float = 1
) -> Specimen:
    """Render one part under randomly varied lighting.

    Parameters
    ----------
    seed : int
        Seeds the surface, the lighting and the noise.
    shape : (height, width), default (480, 640)
        The image size, in pixels.
    ra_um : float, optional
        The true Ra in µm. By default it is log-uniform in `RA_RANGE_UM`.
    zoom : float, default 1
        The magnification, relative to 4 µm per pixel.
    """
    rng = np.random.default_rng(seed)
    sampled_um = float(np.exp(rng.uniform(*np.log(RA_RANGE_UM))))
    heights = generate_height_map(
        shape, sampled_um if ra_um is None else ra_um, rng, PIXEL_UM / zoom
    )
    lighting = Lighting.sample_variation(rng)
    stains = 1 + rng.uniform(0.02, 0.06) * generate_noise(shape, 60 * zoom, rng)
    radiance = compute_radiance(heights, lighting, PIXEL_UM / zoom) * stains.astype(np.float32)
    tiles_um = np.asarray(
        cv2.resize(np.abs(heights), (4, 4), interpolation=cv2.INTER_AREA), np.float32
    )
    return Specimen(capture_image(radiance, lighting, rng), compute_true_ra(heights), tiles_um)


def compute_true_ra(heights_um: Field) -> float:
    """Return the mean absolute deviation from the mean plane, as an interferometer reports it."""
    return float(np.abs(heights_um - heights_um.mean()).mean(dtype=np.float64))


def generate_height_map(
    shape: Shape, ra_um: float, rng: np.random.Generator, pixel_um: float = PIXEL_UM
) -> Field:
    """Return heights in µm: rows of pulse craters over the steel's grain and corrosion pits."""
    craters = _generate_craters(shape, rng.uniform(70, 100) / pixel_um, rng)
    grain_px = rng.uniform(20, 30) / pixel_um
    grain = sum(generate_noise(shape, grain_px * 2**octave, rng) for octave in range(3)) / 3**0.5
    pits = np.maximum(generate_noise(shape, rng.uniform(60, 100) / pixel_um, rng) - 1.5, 0)
    heights = craters + rng.uniform(0.4, 0.9) * grain - rng.uniform(0.5, 3) * pits
    heights -= heights.mean()
    return np.asarray(heights * (ra_um / compute_true_ra(heights)), np.float32)


def compute_radiance(heights_um: Field, lighting: Lighting, pixel_um: float = PIXEL_UM) -> Field:
    """Return each facet's radiance towards the camera, as a fraction of the sensor's full scale."""
    along_x = cv2.Sobel(heights_um, cv2.CV_32F, 1, 0, ksize=1, scale=0.5 / pixel_um)
    along_y = cv2.Sobel(heights_um, cv2.CV_32F, 0, 1, ksize=1, scale=0.5 / pixel_um)
    upward = 1 / np.sqrt(1 + along_x**2 + along_y**2)

    def compute_incidence(elevation_deg: float) -> Field:
        azimuth, elevation = np.radians([lighting.azimuth_deg, elevation_deg], dtype=np.float32)
        tilt = along_x * np.cos(azimuth) + along_y * np.sin(azimuth)
        return np.asarray((np.sin(elevation) - np.cos(elevation) * tilt) * upward, np.float32)

    matte = np.maximum(compute_incidence(lighting.elevation_deg), 0)
    # The specular lobe, around the half vector of the lamp and the camera.
    glint = np.exp(20 * (compute_incidence((lighting.elevation_deg + 90) / 2) - 1))
    return np.asarray(0.05 + 0.4 * matte + 0.3 * glint, np.float32)


def capture_image(
    radiance: Field, lighting: Lighting, rng: np.random.Generator
) -> NDArray[np.uint8]:
    """Apply the lens and an 8-bit sensor to `radiance`, which is grey or has three channels."""
    rows, columns = (np.linspace(-1, 1, side, dtype=np.float32) for side in radiance.shape[:2])
    falloff = 1 - lighting.vignetting * (rows[:, None] ** 2 + columns**2) / 2
    gain = lighting.exposure * (falloff if radiance.ndim == 2 else falloff[..., None])
    signal = np.maximum(cv2.GaussianBlur(radiance, (0, 0), lighting.blur_px) * gain, 0)
    noise_std = np.sqrt(signal * (255**2 / _FULL_WELL_ELECTRONS) + lighting.read_noise**2)
    counts = 255 * signal + noise_std * rng.standard_normal(signal.shape, np.float32)
    return np.asarray(np.clip(counts + 0.5, 0, 255), np.uint8)


def generate_noise(shape: Shape, size_px: float, rng: np.random.Generator) -> Field:
    """Return a smooth random field of about unit variance, with a feature size of `size_px`."""
    rows, columns = (int(side / size_px) + 4 for side in shape)
    knots = rng.standard_normal((rows, columns), np.float32) / 0.85
    field = cv2.resize(knots, None, fx=size_px, fy=size_px, interpolation=cv2.INTER_CUBIC)
    return np.asarray(field[: shape[0], : shape[1]], np.float32)


def _generate_craters(shape: Shape, pitch_px: float, rng: np.random.Generator) -> Field:
    """Return one crater with a raised rim per pulse, along scan lines at a random angle."""
    radius_px = np.hypot(*shape) / 2
    along, across = np.meshgrid(
        np.arange(-radius_px, radius_px, pitch_px * rng.uniform(0.7, 1)),
        np.arange(-radius_px, radius_px, pitch_px),
    )
    along += rng.uniform(0, pitch_px, (len(along), 1))
    jitter = rng.normal(0, 0.06 * pitch_px, (2, *along.shape))
    rotation = np.exp(1j * rng.uniform(0, np.pi))
    centres = (along + jitter[0] + 1j * (across + jitter[1])).ravel() * rotation
    columns = np.rint(centres.real + shape[1] / 2).astype(int)
    rows = np.rint(centres.imag + shape[0] / 2).astype(int)
    inside = (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
    pulses = np.zeros(shape, np.float32)
    pulses[rows[inside], columns[inside]] = rng.normal(1, 0.15, inside.sum())
    dish, rim = (cv2.GaussianBlur(pulses, (0, 0), fraction * pitch_px) for fraction in (0.24, 0.34))
    craters = rim - dish
    return np.asarray(craters / max(float(craters.std()), 1e-9), np.float32)
