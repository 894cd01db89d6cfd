"""The driver for Basler cameras, through pypylon. Every exposure uses a software trigger."""

import math
import time
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Any, Literal, override

from pydantic import Field, PositiveFloat

from burnish.devices.camera import Camera, DriverSection, Picture
from burnish.errors import BurnishError
from burnish.reasons import ReasonCode

# A camera ignores a trigger that comes before it is ready, and some cannot report readiness.
_REARM_DELAY_S = 0.1
_SOFTWARE_TRIGGER_FEATURES = {
    "TriggerSelector": "FrameStart",
    "TriggerMode": "On",
    "TriggerSource": "Software",
}


class BaslerSettings(DriverSection):
    """A Basler camera. It needs `pip install ".[basler]"`."""

    kind: Literal["basler"]
    """Selects the Basler driver."""
    transport: Literal["BaslerUsb", "BaslerGigE", "BaslerCamEmu"] = "BaslerUsb"
    """The pylon transport layer. `BaslerCamEmu` is Basler's emulator."""
    serial: str | None = None
    """The serial number, which is required if several cameras are connected."""
    features: dict[str, bool | int | float | str] = Field(default_factory=dict)
    """GenICam features, such as `{ ExposureTime = 2000.0, PixelFormat = "Mono12" }`.

    They are written in order and read back.
    """
    timeout_s: PositiveFloat = 3
    """The timeout for a frame, in seconds."""

    @override
    def open(self, done: Container[str] = ()) -> Camera:
        return BaslerCamera(self)


class BaslerCamera(Camera):
    def __init__(self, settings: BaslerSettings) -> None:
        try:
            from pypylon import pylon
        except ImportError as error:
            raise BurnishError(
                'Basler cameras need the extra: pip install ".[basler]"', ReasonCode.CAMERA_FAULT
            ) from error
        self._name = f"Basler camera {settings.serial or ''}".strip()
        self._timeout_ms = round(settings.timeout_s * 1000)
        self._colour_converter = pylon.ImageFormatConverter()
        self._colour_converter.OutputPixelFormat = pylon.PixelType_BGR8packed
        with self._translate_errors():
            self.device = self._find_device(settings)
            try:
                self.device.Open()
                for name, value in {**settings.features, **_SOFTWARE_TRIGGER_FEATURES}.items():
                    self._set_feature(name, value)
                self.device.StartGrabbing(pylon.GrabStrategy_OneByOne)
            except Exception:
                self.close()
                raise
        self._ready_at = time.monotonic() + _REARM_DELAY_S

    @override
    def trigger(self, part: str | None) -> Picture:
        from pypylon import pylon

        from burnish.files.images import full_scale

        timeout_handling = pylon.TimeoutHandling_ThrowException
        with self._translate_errors():
            if self.device.CanWaitForFrameTriggerReady():  # False on the dart series.
                self.device.WaitForFrameTriggerReady(self._timeout_ms, timeout_handling)
            else:
                time.sleep(max(self._ready_at - time.monotonic(), 0))
            self.device.ExecuteSoftwareTrigger()
            with self.device.RetrieveResult(self._timeout_ms, timeout_handling) as result:
                self._ready_at = time.monotonic() + _REARM_DELAY_S
                if not result.GrabSucceeded():
                    raise BurnishError(
                        f"{self._name}: {result.GetErrorDescription()}", ReasonCode.CAMERA_FAULT
                    )
                if pylon.IsMonoImage(result.PixelType):
                    return Picture(full_scale(result.GetArray(), pylon.BitDepth(result.PixelType)))
                return Picture(self._colour_converter.Convert(result).GetArray())

    @override
    def check(self) -> None:
        if self.device.IsCameraDeviceRemoved():
            raise BurnishError(
                f"{self._name} was unplugged. Check its cable and power.", ReasonCode.CAMERA_FAULT
            )

    @override
    def close(self) -> None:
        self.device.DestroyDevice()

    def _find_device(self, settings: BaslerSettings) -> Any:
        from pypylon import pylon

        transport_layer = pylon.TlFactory.GetInstance().CreateTl(settings.transport)
        devices_by_serial = {
            info.GetSerialNumber(): info
            for info in (transport_layer.EnumerateDevices() if transport_layer else ())
        }
        matches = [
            info for serial, info in devices_by_serial.items() if settings.serial in (None, serial)
        ]
        if len(matches) != 1:
            raise BurnishError(
                f"{self._name}: expected one matching camera on {settings.transport}, found "
                f"{', '.join(devices_by_serial) or 'none'}. "
                "Check the cable, and set `serial` to choose one.",
                ReasonCode.CAMERA_FAULT,
            )
        return pylon.InstantCamera(transport_layer.CreateDevice(matches[0]))

    def _set_feature(self, name: str, value: bool | int | float | str) -> None:
        with self._translate_errors(f"{name} = {value!r}: "):
            feature = getattr(self.device, name)
            feature.Value = value
            actual = feature.Value
        is_near = isinstance(actual, float) and math.isclose(actual, float(value), rel_tol=0.01)
        if actual != value and not is_near:
            raise BurnishError(
                f"{self._name} reads back {name} = {actual!r}; expected {value!r}",
                ReasonCode.CAMERA_FAULT,
            )

    @contextmanager
    def _translate_errors(self, context: str = "") -> Iterator[None]:
        from pypylon import genicam

        try:
            yield
        except (genicam.GenericException, AttributeError, TypeError) as error:
            cause = " ".join(str(error).partition(" : ")[0].split())
            raise BurnishError(
                f"{self._name}: {context}{cause}", ReasonCode.CAMERA_FAULT
            ) from error
