from pathlib import Path

import pandas as pd
import pytest

from burnish.errors import BurnishError
from burnish.spray.evaluation import evaluate_methods
from burnish.spray.table_prediction import predict_table
from burnish.spray.training import train
from burnish.spray.trials import Trials, read_trials

COLUMNS = {"gap": [1.5, 2.5, 3.5, 4.5, 5.5, 6.5], "gun": [*"ababab"], "y": [3, 5, 6, 8, 9, 12]}


@pytest.mark.parametrize("convert", [dict, pd.DataFrame])
def test_trials_are_read_from_columns(convert):
    trials = read_trials(convert(COLUMNS), "y")
    assert trials.codes[:2].tolist() == [[1.5, 0], [2.5, 1]]
    direct = Trials.from_columns(convert({"gap": COLUMNS["gap"]}), convert({"y": COLUMNS["y"]}))
    assert direct.results.tolist() == trials.results.tolist()
    with pytest.raises(BurnishError, match="row 2: y is empty"):
        read_trials(convert(COLUMNS | {"y": [3, None, 6, 8, 9, 12]}), ["y"])


@pytest.mark.parametrize("table", [None, [COLUMNS], {"gap": 1, "y": 2}])
def test_read_trials_names_the_expected_type(table):
    with pytest.raises(BurnishError, match="must be a DataFrame or a dict"):
        read_trials(table, ["y"])


@pytest.mark.parametrize("argument", [COLUMNS, pd.DataFrame(COLUMNS), "t.csv", Path("t.csv")])
def test_train_evaluate_and_predict_name_the_expected_type(spray_model, argument):
    for function in train, evaluate_methods:
        with pytest.raises(BurnishError, match=r"must be a Trials.*read_trials"):
            function(argument)
    with pytest.raises(BurnishError, match=r"settings.* must be .*predict_table"):
        spray_model.predict(argument)


def test_a_dataframe_is_predicted_row_by_row(spray_model, spray_settings):
    frame = pd.DataFrame([spray_settings, spray_settings | {"speed": 900}])
    inside, outside = (row.prediction for row in predict_table(spray_model, frame))
    expected = spray_model.predict(spray_settings).predicted["ra_um"].value
    assert inside.predicted["ra_um"].value == pytest.approx(expected)
    assert outside.reason_code == "out_of_range"
