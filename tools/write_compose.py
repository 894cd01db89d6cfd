"""Updates docker-compose.yml from the service catalog and the cell types' manifests.

A new service gets a container and a secret, which can then be edited in place. The `profiles` of
a service that belongs to a cell type are always regenerated.
"""

import re
from pathlib import Path

from burnish_services.catalog import SERVICES
from burnish_services.cell_types import CELL_TYPES

COMPOSE_PATH = Path(__file__).parents[1] / "docker-compose.yml"
CONTAINER = """\
  {name}:
    <<: *service
    profiles: [{name}]
    command: [run, {name}, /cell/cell.toml, --health-file, /tmp/alive]
    secrets: [{name}, arrays]
    mem_limit: 512m

"""


def update_compose_file(content: str) -> str:
    for name in SERVICES:
        if f"\n  {name}:\n" not in content:
            content = _add_container(content, name)
        if profiles := [key for key, manifest in CELL_TYPES.items() if name in manifest.services]:
            pattern = rf"(\n  {name}:\n(?:    .*\n)*?    profiles: ).*"
            content = re.sub(pattern, rf"\1[{', '.join(profiles)}]", content)
    return content


def _add_container(content: str, name: str) -> str:
    container = CONTAINER.format(name=name)
    secret = f"  {name}: {{ file: ./cell/secrets/{name} }}\n"
    content = content.replace("\n  mosquitto:\n", f"\n{container}  mosquitto:\n")
    return content.replace("\nsecrets:\n", f"\nsecrets:\n{secret}")


if __name__ == "__main__":
    COMPOSE_PATH.write_text(update_compose_file(COMPOSE_PATH.read_text("utf-8")), "utf-8")
