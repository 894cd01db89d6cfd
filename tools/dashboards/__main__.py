import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from burnish_services.cell_types import CELL_TYPES
from tools.dashboards.alerts import build_alerts
from tools.dashboards.boards import build_fleet_dashboard, build_system_dashboard
from tools.dashboards.cell_types import build_cell_dashboard

GRAFANA_DIRECTORY = Path(__file__).parents[2] / "deploy" / "grafana"


def render_files() -> dict[Path, str]:
    """Return the JSON text of each generated file, by path."""
    builders = {"fleet": build_fleet_dashboard(), "system": build_system_dashboard()}
    for manifest in CELL_TYPES.values():
        builders[manifest.dashboard.uid] = build_cell_dashboard(manifest.dashboard)
    contents = {
        GRAFANA_DIRECTORY / "dashboards" / f"{uid}.json": builder.build()
        for uid, builder in builders.items()
    }
    contents[GRAFANA_DIRECTORY / "provisioning" / "alerting" / "rules.json"] = build_alerts()
    return {
        path: json.dumps(content, cls=JSONEncoder, indent=1, sort_keys=True) + "\n"
        for path, content in contents.items()
    }


if __name__ == "__main__":
    for path, text in render_files().items():
        path.write_text(text)
