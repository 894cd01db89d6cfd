import subprocess
import sys
from functools import partial

import pytest

from burnish.files.tables import read_table, write_table
from burnish.sim.booth import RANGES, Booth
from burnish.spray.elm import KhpoElm

TARGETS = "thickness_um,ra_um"


@pytest.mark.accuracy
def test_plan_train_recommend_workflow(burnish, tmp_path):
    sheet, model, plot = tmp_path / "sheet.csv", tmp_path / "m.burnish", tmp_path / "plot.png"
    assert len(burnish("spray", "plan", "--out", sheet, "--json").rows) == 16
    blank = burnish("spray", "train", sheet, "--targets", TARGETS, "--out", model)
    assert blank.status == 1 and "row 2: thickness_um is empty" in blank.err

    columns = {name: read_table(sheet).numbers(name) for name in RANGES}
    columns |= Booth().simulate_readings(columns)
    write_table(sheet, list(columns), zip(*columns.values(), strict=True))
    filled = sheet.read_bytes()
    assert burnish("spray", "plan", "--out", sheet).status == 1
    assert burnish("spray", "train", sheet, "--targets", TARGETS, "--out", sheet).status == 1
    assert sheet.read_bytes() == filled

    assert burnish("spray", "train", sheet, "--targets", TARGETS, "--out", model).status == 0
    query = burnish("spray", "recommend", model, "--thickness", "50:70", "--json", "--plot", plot)
    assert 50 < Booth().compute_truth(query.rows[0]["settings"])["thickness_um"] < 70
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert len(burnish("spray", "plan", sheet, "--count", 3, "--json").rows) == 3

    methods = ["--method", "ridge", "--method", "elm"]
    scores = burnish("spray", "evaluate", sheet, "--targets", "ra", *methods, "--json").rows
    assert [row["method"] for row in scores][:2] == ["ridge", "elm"]
    assert all(row["rmse"] ** 2 == pytest.approx(row["mse"]) for row in scores)


@pytest.mark.accuracy
def test_khpo_elm_trains_by_name(burnish, tmp_path, monkeypatch):
    monkeypatch.setattr("burnish.spray.elm.KhpoElm", partial(KhpoElm, steps=50))
    table, model = tmp_path / "t.csv", tmp_path / "m"
    write_table(table, ["x", "y"], [(x, 10 + x) for x in (0, 2, 4, 8)])
    burnish("spray", "train", table, "--targets", "y", "--out", model, "--method", "khpo-elm")
    rows = burnish("spray", "predict", model, table, "--json", "--plot", tmp_path / "p.png").rows
    assert [row["predicted"]["y"]["value"] for row in rows] == pytest.approx([10, 12, 14, 18], 0.03)


@pytest.mark.accuracy
def test_predict_refuses_per_row(burnish, tmp_path):
    table, model, query = tmp_path / "t.csv", tmp_path / "m", tmp_path / "asked.csv"
    rows = [(10 * x, "ab"[x % 2], 90, 50 + x + 9 * (x % 2)) for x in range(6)]
    write_table(table, ["gap (mm)", "gun", "angle", "y"], rows)
    trained = burnish("spray", "train", table, "--targets", "y", "--out", model)
    assert "angle never changes" in trained.err

    query.write_text("Gun,Gap,angle,remark\nB,20,,x\nc,20,90,x\na,51,90,x\na,20,45,x\n")
    result = burnish("spray", "predict", model, query, "--json", "--thickness", "40:55")
    good, unknown, far, turned = result.rows
    assert (result.status, good["verdict"], good["refused"]) == (0, "fail", None)
    assert good["predicted"]["y"]["value"] == pytest.approx(61, abs=0.2)
    assert unknown["refused"].startswith('row 3: gun is "c", not a training category')
    assert far["refused"].startswith("row 4: gap (mm) is 51, outside the training range (0 to 50)")
    codes = [row["reason_code"] for row in result.rows]
    assert codes == [None, "unknown_category", "out_of_range", "out_of_range"]
    assert (turned["predicted"], turned["verdict"]) == (None, "refused")

    query.write_text("gun,gap\na,20 mm\na,\na,20\n")
    result = burnish("spray", "predict", model, query, "--json")
    assert result.status == 1 and [bool(row["predicted"]) for row in result.rows] == [0, 0, 1]
    assert 'row 2: gap is "20 mm"' in result.err and "row 3: gap is empty" in result.err

    query.write_text("gun,gap (in)\na,2\n")
    assert "is not in the unit" in burnish("spray", "predict", model, query).err


@pytest.mark.accuracy
def test_missing_column_is_matched_case_sensitively(burnish, tmp_path):
    table, model = tmp_path / "t.csv", tmp_path / "m"
    write_table(table, ["d", "D", "y"], [(x, x % 3, 5 + x + x % 3) for x in range(4)])
    burnish("spray", "train", table, "--targets", "y", "--out", model)
    table.write_text("d,remark\n1,x\n")
    result = burnish("spray", "predict", model, table)
    assert result.status == 1 and 'no column is named "D"' in result.err


def test_infeasible_specification_exits_zero(burnish, spray_model_path):
    result = burnish("spray", "recommend", spray_model_path, "--ra", "0.2", "--json")
    (row,) = result.rows
    assert (result.status, row["settings"], row["binding"]) == (0, None, "ra_um maximum")
    assert row["reason_code"] == "no_feasible_settings"
    assert burnish("spray", "recommend", spray_model_path, "--thickness", "60").status == 2


@pytest.mark.integration
def test_serving_imports_no_training_library():
    code = (
        "import sys, burnish_services.spray_predictor, burnish_services.cli.spray;"
        "print(*{'sklearn', 'scipy', 'numba', 'onnx', 'matplotlib'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
