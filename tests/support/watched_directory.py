"""A watched-directory camera, polled as camera-capture polls it."""

import cv2
import numpy as np

from burnish.devices.folder_camera import FolderSettings
from burnish.messages.frames import Capture
from tools.testbed.servers import wait_until

RECIPE_VIEWS = {"shaft": ["front", "back", "top_left", "left"], "pin": []}


def encode_image(number, suffix=".png"):
    """Return an image file whose first pixel is `number`."""
    pixels = np.random.default_rng(number).integers(1, 256, (48, 64), np.uint8)
    pixels[0, 0] = number
    return cv2.imencode(suffix, pixels)[1].tobytes()


def get_number(image):
    return int(image.pixels[0, 0])


class WatchedDirectory:
    def __init__(self, path):
        self.path, self.camera = path, None
        self.processed_keys, self.images, self.skipped = set(), [], []
        self._marker_count = 0
        path.mkdir()

    @property
    def lost_count(self):
        return sum(files.lost_count for files in self.skipped)

    @property
    def lost_parts(self):
        return [files.subject.part for files in self.skipped for _ in range(files.lost_count)]

    def open_camera(self, **settings):
        self.close()
        settings = {"timeout_s": 30, **settings}
        self.camera = FolderSettings(kind="folder", folder=self.path, **settings).open(
            self.processed_keys
        )
        self.camera.get_recipes = lambda: RECIPE_VIEWS
        return self

    def close(self):
        if self.camera:
            self.camera.close()
            self._collect_results()

    def write_image(self, name, number):
        (self.path / name).write_bytes(encode_image(number, name[-4:].replace(".tmp", ".png")))

    def rename_file(self, name, new_name):
        (self.path / name).rename(self.path / new_name)

    def poll_camera(self):
        if not self.camera.settings.rate_hz:
            self.camera.check()
        elif image := self.camera.next():
            self.images.append(image)
            self.processed_keys.update(image.done_keys)
        self._collect_results()

    def wait_until(self, condition):
        wait_until(lambda: self.poll_camera() or condition(), 30)

    def read_all(self, incomplete=()):
        """Return the images of all files except the `incomplete` ones, up to a new marker file."""
        self._marker_count += 1
        name = f"zz{self._marker_count}.png"
        self.write_image(name, 200 + self._marker_count)
        self.wait_until(lambda: any(image.file == name for image in self.images))
        self.wait_until(lambda: self.camera._deliveries.pending.keys() <= set(incomplete))
        images, self.images = self.images, []
        return [image for image in images if image.file != name]

    def trigger_capture(self, part, deliver=lambda: None, timeout_s=30, **fields):
        """Return the trigger's image. `deliver` is called once the trigger is waiting."""
        self.camera.on_trigger_started = deliver
        self.camera.settings = self.camera.settings.model_copy(update={"timeout_s": timeout_s})
        try:
            image = self.camera.capture(Capture(camera="top", part=part, **fields))
        finally:
            self._collect_results()
        self.processed_keys.update(image.done_keys)
        return image

    def _collect_results(self):
        self.images += self.camera.collect_refused()
        for files in self.camera.collect_skipped():
            self.skipped.append(files)
            self.processed_keys.update(files.done_keys)
