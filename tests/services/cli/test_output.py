"""Tables of command output."""

from burnish.rust.grades import DEFAULT_LIMITS
from burnish.rust.grading import RustResult
from burnish_services.cli.output import print_rows
from burnish_services.cli.rust import _summarize_result


def test_plot_title_rounds_no_rust_fraction_onto_a_grade_limit():
    title = _summarize_result(RustResult("B", 0.0104, 0.005, 0.02), DEFAULT_LIMITS)
    assert title == "grade B: 1.04% rust (0.50% to 2.00%)"


def test_table_rounds_no_value_onto_a_limit(capsys):
    print_rows([{"low": 1.600004, "high": 1.7123456, "far": 1234.5678}], False, limits=[None, 1.6])
    assert capsys.readouterr().out.split()[3:] == ["1.600004", "1.7123", "1234.57"]
    print_rows([{"value": 1000.001, "maximum": 1000.0}], False, ["value"], limits=[1000.0])
    assert capsys.readouterr().out.split() == ["value", "1000.001"]
