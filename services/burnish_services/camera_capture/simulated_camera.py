"""A camera that requests its frames from the simulator service."""

from typing import override

from burnish.devices.camera import Camera, Picture
from burnish.messages.frames import FrameRendered, RenderFrame
from burnish.runtime.service import Service
from burnish.subject import CaptureRequest, Reference


class SimulatedCamera(Camera):
    def __init__(self, service: Service, name: str) -> None:
        self._service, self._name = service, name

    @override
    def trigger(self, part: str | None) -> Picture:
        return self._request_frame(RenderFrame(camera=self._name, part=part))

    @override
    def capture(self, command: CaptureRequest) -> Picture:
        subject = command.model_dump(include={"part", "recipe", "dry_run"})
        return self._request_frame(RenderFrame(camera=self._name, **subject))

    def capture_reference(self, reference: Reference) -> Picture:
        """Return an image of the station `reference`."""
        return self._request_frame(RenderFrame(camera=self._name, reference=reference))

    def _request_frame(self, request: RenderFrame) -> Picture:
        rendered = self._service.client.send_command(request, FrameRendered, retry=True)
        return Picture(self._service.arrays.fetch(rendered.array), truth=rendered.truth)
