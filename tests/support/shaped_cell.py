"""A small cleaning cell whose part has a hole and a keep-out zone."""

from burnish.cleaning.regions import rasterize_geometry

BRACKET = """
[recipes.bracket]
kind = "cleaning"
origin_mm = [100, 100]
spacing_mm = [0.02, 0.12]
[recipes.bracket.region]
areas = [{ corner_mm = [0, 0], size_mm = [40, 20] }]
keep_out = [{ corner_mm = [30, -1], size_mm = [11, 22] }]
orientation_keyed = true
holes = [{ centre_mm = [35, 10], diameter_mm = 4 }]
edge_margin_mm = 2
overspray_mm = 3
"""
SMALL_CELL = {
    "size_mm = [160, 88]": "size_mm = [20, 20]",
    "mm_per_px = 0.1125": "mm_per_px = 0.1125\nsize_px = [320, 240]",
    "[72, 54]": "[36, 27]",
    "[recipes.rusty-plate]": f"{BRACKET}[recipes.rusty-plate]",
}


def set_rust(depth_um):
    return lambda plate: plate.rust_um.fill(depth_um)


def get_keep_out_rust(plate):
    inside = rasterize_geometry(plate.region.keep_out, plate.area, plate.rust_um.shape)
    return plate.rust_um[inside & plate.is_material]
