"""Compiles and caches the numba kernels for this CPU, so that the first command starts quickly."""

import numpy as np

from burnish.files.png import load_decoder
from burnish.parallel import map_in_processes
from burnish.profile.cleaning import clean_profile
from burnish.profile.settings import TubeSettings
from burnish.spot.locating import warm_up
from burnish.texture.extractor import prepare


def compile_profile_kernels() -> None:
    angles = np.linspace(0.2, 2.9, 200)
    for settings in (
        TubeSettings(),
        TubeSettings(method="rlwr-3sigma"),
        TubeSettings(shape="none"),
    ):
        clean_profile(np.cos(angles), np.sin(angles), settings)


if __name__ == "__main__":
    jobs = [compile_profile_kernels, warm_up, prepare().warm, load_decoder]
    list(map_in_processes(lambda number: jobs[number](), range(len(jobs))))
