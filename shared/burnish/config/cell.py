"""The cell file: one TOML file with a machine's devices, services, recipes and limits."""

import io
import json
import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, PrivateAttr, ValidationError, model_validator

from burnish.calibration.settings import StationRecipe, StationSettings
from burnish.cleaning.settings import CleaningSettings
from burnish.config.camera import CameraSettings, hash_camera_settings
from burnish.config.cleaning import CleaningRecipe
from burnish.config.console import ConsoleSettings
from burnish.config.drift import DriftSettings
from burnish.config.modbus import ModbusSettings
from burnish.config.servers import ArraySettings, BrokerSettings, InfluxSettings, RecorderSettings
from burnish.config.simulator import SimulatorSettings
from burnish.devices.scan_head import ScanHeadSettings
from burnish.devices.settings import GantrySettings, LaserSettings
from burnish.errors import BurnishError, format_validation_error
from burnish.files.paths import wrap_read_errors
from burnish.files.signature import FileSignature, read_signature
from burnish.inspection.settings import InspectionRecipe, RoughnessSettings
from burnish.profile.settings import ProfileSettings, TubeRecipe
from burnish.reasons import ReasonCode
from burnish.settings import CellPath, ConfigModel, ModelSettings, Name, Recipe
from burnish.spot.settings import AlignmentRecipe, SpotSettings
from burnish.spray.settings import SprayRecipe

if TYPE_CHECKING:
    from burnish.calibration.state import CameraStation

AnyRecipe = Annotated[
    InspectionRecipe | CleaningRecipe | AlignmentRecipe | TubeRecipe | SprayRecipe | StationRecipe,
    Field(discriminator="kind"),
]


@dataclass(frozen=True)
class CellSource:
    """A cell file's path, and its signature when it was read. Equality ignores both."""

    path: Path = field(compare=False)
    signature: FileSignature = field(compare=False)


class Cell(ConfigModel):
    """The validated contents of a cell file. `read_cell` creates one."""

    site: Name = "plant"
    """The site's name: letters, digits, `-` and `_`."""
    name: Name
    """The cell's name: letters, digits, `-` and `_`. The pair of `site` and `name` must be unique
    on a broker and in a database."""
    state: CellPath = Field(default="state", validate_default=True)
    """Directory for the journal, the images and every model that was used. It must be on a local
    disk."""
    secrets: CellPath = Field(default="secrets", validate_default=True)
    """Directory of passwords, one per file. A missing broker password is an error, unless
    `broker.anonymous` is set."""
    services: dict[str, Annotated[int, Field(ge=1, le=64)]] = Field(default_factory=dict)
    """Each service to run, with its number of replicas. `recorder = 1` is required. Only stateless
    services can have several: feature-extractor, roughness-inference, spot-aligner,
    profile-cleaner and spray-predictor."""
    broker: BrokerSettings = Field(default_factory=BrokerSettings)
    """The MQTT broker."""
    influxdb: InfluxSettings | None = None
    """The InfluxDB server. Without this section, results wait in the journal."""
    arrays: ArraySettings = Field(default_factory=ArraySettings)
    """The transfer of images and profiles between services."""
    recorder: RecorderSettings = Field(default_factory=RecorderSettings)
    """The retention of images."""
    drift: DriftSettings = Field(default_factory=DriftSettings)
    """Drift detection for the cell's models."""
    console: ConsoleSettings = Field(default_factory=ConsoleSettings)
    """The operator's web console."""
    modbus: ModbusSettings | None = None
    """The Modbus TCP server for a PLC. This section adds `plc-gateway` to `[services]`."""
    simulator: SimulatorSettings = Field(default_factory=SimulatorSettings)
    """The simulated machine, if `simulator` is in `[services]`."""
    cameras: dict[Name, CameraSettings] = Field(default_factory=dict)
    """The cameras, by name."""
    station: StationSettings = Field(default_factory=StationSettings)
    """The periodic check of each camera's calibration."""
    gantry: GantrySettings | None = None
    """The motion controller and its limits."""
    laser: LaserSettings | None = None
    """The laser and its limits."""
    scan_head: ScanHeadSettings | None = None
    """The line scan head. Without this section, the gantry moves a fixed beam."""
    roughness: RoughnessSettings | None = None
    """The roughness and finish models."""
    cleaning: CleaningSettings | None = None
    """The camera, geometry and rust grading of a cleaning cell."""
    spot: SpotSettings | None = None
    """The location of laser spots."""
    profile: ProfileSettings | None = None
    """The calibrations of laser-line scanners."""
    spray: ModelSettings | None = None
    """The spray model."""
    recipes: dict[Name, AnyRecipe] = Field(default_factory=dict)
    """The recipes, by name."""

    _source: CellSource | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for name, recipe in self.recipes.items():
            for camera_name in set(recipe.list_cameras()) - self.cameras.keys():
                raise ValueError(
                    f"recipes.{name} uses {camera_name!r}, but no [cameras.{camera_name}] exists"
                )
        for name, camera in self.cameras.items():
            if camera.recipe and camera.recipe not in self.recipes:
                raise ValueError(
                    f"cameras.{name}.recipe is {camera.recipe!r}, "
                    f"but no [recipes.{camera.recipe}] exists"
                )
            if camera.kind == "simulated" and not self.simulated:
                raise ValueError(f"cameras.{name} is simulated: add simulator to [services]")
        return self

    @model_validator(mode="after")
    def _check_recipe_numbers(self) -> Self:
        names_by_number: dict[int, str] = {}
        for name, recipe in self.recipes.items():
            if recipe.number is None:
                continue
            if isinstance(recipe, SprayRecipe) or not recipe.judges_part:
                raise ValueError(
                    f"recipes.{name}.number is set, but a PLC cannot run a {recipe.kind} recipe"
                )
            if (other := names_by_number.setdefault(recipe.number, name)) != name:
                raise ValueError(
                    f"recipes.{other} and recipes.{name} both have number = {recipe.number}"
                )
        return self

    @model_validator(mode="after")
    def _add_plc_gateway(self) -> Self:
        if self.modbus:
            if "job-runner" not in self.services:
                raise ValueError("[modbus] starts jobs: add `job-runner = 1` to [services]")
            self.services.setdefault("plc-gateway", 1)
        elif "plc-gateway" in self.services:
            raise ValueError("services.plc-gateway needs a [modbus] section")
        return self

    @model_validator(mode="after")
    def _set_default_frame_rates(self) -> Self:
        """Without a job-runner to trigger it, a directory camera runs freely."""
        for name, camera in self.cameras.items():
            needs_trigger = (
                camera.kind == "folder" and camera.play != "loop" and camera.rate_hz is None
            )
            if needs_trigger and "job-runner" not in self.services:
                self.cameras[name] = camera.model_copy(update={"rate_hz": 100.0})
        return self

    @property
    def source(self) -> CellSource | None:
        """The file that the cell was read from, or None if it was built in code."""
        return self._source

    @property
    def simulated(self) -> bool:
        """Whether the cell runs the simulator."""
        return "simulator" in self.services

    def need[S: ConfigModel](self, name: str, section: S | None) -> S:
        """Return `section`, or raise `BurnishError` if the optional section `name` is absent.

        For example, `cell.need("gantry", cell.gantry)`.
        """
        if section is None:
            raise BurnishError(f"The cell file of {self.name} needs a [{name}] section.")
        return section

    def get_recipe[R: Recipe](self, name: str, recipe_type: type[R]) -> R:
        """Return recipe `name`. Raise `BurnishError` if it is absent or not a `recipe_type`."""
        matching_recipes = {
            key: recipe for key, recipe in self.recipes.items() if isinstance(recipe, recipe_type)
        }
        if name not in matching_recipes:
            known_names = ", ".join(matching_recipes) or "none"
            message = f"Unknown recipe {name!r}. Recipes of the required kind: {known_names}."
            raise BurnishError(message, ReasonCode.UNKNOWN_RECIPE)
        return matching_recipes[name]

    def open_station(self, camera: str) -> CameraStation:
        """Return the calibration state of the camera named `camera`."""
        from burnish.calibration.state import CameraStation  # It imports numpy.

        if camera not in self.cameras:
            known_names = ", ".join(self.cameras) or "none"
            raise BurnishError(f"Unknown camera {camera!r}. Cameras of {self.name}: {known_names}")
        settings = self.cameras[camera]
        return CameraStation(
            self.state,
            camera,
            hash_camera_settings(settings),
            self.station.check_valid_h * 3600,
            simulated=settings.kind == "simulated",
        )

    def get_login(self, role: str) -> str:
        """Return the broker user name of `role`: a service, `operator` or `line`."""
        return f"{self.site}.{self.name}.{role}"

    def read_secret(self, name: str) -> str | None:
        """Return the contents of file `name` in the `secrets` directory, or None if absent."""
        path = self.secrets / name
        return path.read_text().strip() if path.exists() else None


def read_cell(path: Path | str) -> Cell:
    """Read and validate the cell file at `path`.

    Relative paths in the file are resolved against its directory. TOML in the environment variable
    `BURNISH_SETTINGS` overrides it key by key; containers use that to set the servers' addresses.

    Raises
    ------
    BurnishError
        If the file is unreadable or invalid. The message names each invalid key.
    """
    path = Path(path)
    source = CellSource(path.resolve(), read_signature(path))
    with wrap_read_errors(path):
        try:
            content = path.read_bytes()
        except FileNotFoundError as error:
            raise BurnishError(
                f"{path}: No such file. Pass the cell file's path, or create one with "
                "`burnish init`.",
                ReasonCode.UNREADABLE_FILE,
            ) from error
    cell = parse_cell(content, path)
    cell._source = source
    return cell


def parse_cell(content: bytes, path: Path) -> Cell:
    """Validate `content` as `read_cell` would if it were the file at `path`."""
    try:
        settings = tomllib.loads(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read())
        settings = _merge_settings(settings, tomllib.loads(os.environ.get("BURNISH_SETTINGS", "")))
        # In JSON mode, strict validation accepts a string for a path and a list for a tuple.
        return Cell.model_validate_json(
            json.dumps(settings, default=str),
            strict=True,
            context={"directory": path.resolve().parent},
        )
    except UnicodeDecodeError as error:
        raise BurnishError(f"{path}: not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise BurnishError(f"{path}: not valid TOML: {error}") from error
    except ValidationError as error:
        # Remove the discriminator, which pydantic inserts in a camera's or recipe's key path.
        details = re.sub(
            r"\b((?:cameras|recipes)\.[\w-]+)\.\w+\.", r"\1.", format_validation_error(error)
        )
        raise BurnishError(f"{path}: {details}") from error


def _merge_settings(base: Any, overrides: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(overrides, dict)):
        return overrides
    return base | {key: _merge_settings(base.get(key), value) for key, value in overrides.items()}
