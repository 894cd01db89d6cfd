import csv
import io

import numpy as np
import openpyxl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from burnish.errors import BurnishError
from burnish.files.notation import Notation
from burnish.files.tables import read_numbers, read_rows, read_table, write_table

seeded = settings(derandomize=True, deadline=None, max_examples=150)


@pytest.fixture(scope="module")
def save_table(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tables")

    def write_file(content, name="table.csv"):
        (directory / name).unlink(missing_ok=True)  # Overwriting makes ext4 wait for the disk.
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return directory / name

    return write_file


def encode_workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


SAME_TABLE = {
    "clean": "image,ra_um\na.png,1.5\nb.png,12.125\n",
    "european": "image;ra_um\r\na.png;1,5\r\nb.png;12,125\r\n",
    "quoted commas": 'image,ra_um\na.png,"1,5"\nb.png,"12,125"',
    "tabs": "image\tra_um\na.png\t1,5\nb.png\t12,125\n",
    "aligned": ' image   "Ra (µm)"\r\r\n a.png    1,5\r\r\n b.png   12,125',
    "byte-order mark": "\ufeffIMAGE , Ra [μm]\na.png , 1.5\nb.png , 12.125\n",
    "titles": "Line 2, March\nOperator,Ann\n\nimage,ra_um\na.png,1.5\n,\nb.png,12.125\n",
    "padded title": "sep=;\nGauge log;;\n;Image;Ra/um\n;a.png;1,5\n;b.png;12,125\n;;\n",
    "nanometres": "image,Ra (nm)\na.png,1500\nb.png,12125\n",
    "units row": "image,Ra\n-,mm\na.png,0.0015\nb.png,0.012125\n",
    "units typed in": "image,ra\na.png,1.5 µm\nb.png,12125nm\n",
    "joined files": "image,ra_um\na.png,1.5\n# second day\nimage,ra_um\nb.png,12.125\n",
    "summary": "image,ra_um\na.png,1.5\nb.png,12.125\n\nMean,6.8\n",
    "pandas": ",image,ra_um\n0,a.png,1.5\n1,b.png,12.125\n",
    "full width": "image,ra_um\na.png,\uff11\uff0e\uff15\nb.png,12.125\n",
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_table_formats_are_equivalent(save_table, form):
    table = read_table(save_table(SAME_TABLE[form]), expected=["image", "ra_um"])
    assert table.texts("image") == ["a.png", "b.png"]
    assert table.numbers("ra_um", "um") == pytest.approx([1.5, 12.125])


def test_workbook_sheet_is_selected_by_columns(save_table):
    sheet = [["Gauge log"], [], [None, "Image", "Ra (µm)"], [None, 7, 1.5], [None, "b", "n/a"]]
    table = read_table(save_table(encode_workbook([["Notes"], ["none"]], sheet), "log.XLSX"))
    assert table.names == ("Image", "Ra (µm)")
    assert table.texts("image") == ["7", "b"]
    with pytest.raises(BurnishError, match=r'log.XLSX row 5: Ra \(µm\) is "n/a", not a number'):
        table.numbers("ra_um")


def test_skipped_sheets_are_reported_by_name(tmp_path, caplog):
    book = openpyxl.Workbook()
    book.active.title = "Monday"
    for sheet in book.active, book.create_sheet("Tuesday"), book.create_sheet("Old"):
        sheet.append(["part", "ra"])
        sheet.append(["A", 1])
    book["Old"].sheet_state = "hidden"
    book.create_sheet("Empty")
    book.save(path := tmp_path / "week.xlsx")
    assert len(read_table(path)) == 1 and len(read_rows(path).cells) == 2
    assert len(caplog.messages) == 2
    for message in caplog.messages:
        assert 'only sheet "Monday" was read. Skipped: "Tuesday", "Old" (hidden).' in message


def test_skipped_rows_and_columns_are_reported_by_number(tmp_path):
    path, warnings = tmp_path / "t.csv", []
    path.write_text("a,b\n1,2\n\n3,4\n")
    read_table(path, warn=warnings.append)
    assert warnings == []
    path.write_text("Log\na,b,\n1,2,x\n# 5,6,\na,b,\n3,4,\nTotal,6,\n")
    assert read_table(path, ["a"], warnings.append).row_numbers == [3, 6]
    assert warnings == [
        f"{path}: skipped row 1 (above the header); rows 4, 5 (comment or repeated header); "
        "row 7 (summary); column 3 (no header)."
    ]


def test_merged_cell_is_repeated_per_row(tmp_path):
    book = openpyxl.Workbook()
    for row in ["specimen", "ra"], ["A", 1], [None, 2], ["B", 3]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "merged.xlsx")
    assert read_table(tmp_path / "merged.xlsx").texts("specimen") == ["A", "A", "B"]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('a,b\n"1,200",0.5\n"12,000.5",1\n', [1200, 12000.5]),
        ("a;b\n1.200,5;1\n1 200;2\n", [1200.5, 1200]),
        ("a;b\n1,200;1\n\u22123,400;2\n", [1.2, -3.4]),
        ("a;b\n1.200;1\n1e-3;2\n", [1.2, 0.001]),
    ],
)
def test_decimal_mark_is_inferred(save_table, text, values):
    assert read_table(save_table(text)).numbers("a").tolist() == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('a,b\n"1,200",1\n', r"row 2: a is .1,200., in which .* decimals or thousands"),
        ("a;b\n0,5;1\n1.200;2\n", r"row 3: a is .1.200., in which .* decimals or thousands"),
        ("a,b\n1,2\n\n1,5,2\n", "row 4: 3 cells, but the header has 2"),
        ("a,b\n1,2\n,2\n", "row 3: a is empty"),
        ("a,b\nn/a,2\n3,4\n5,6\n", 'row 2: a is "n/a"'),
        ("a,b\n1_0,2\n", 'row 2: a is "1_0"'),
        ("a,b\n1e999,2\n", "row 2: .* not a finite number"),
        ('a,b\n1,"open\n2,x\n', "row 2: unterminated quoted cell"),
        ('a,b\n1,"open\n2,x', "row 2: unterminated quoted cell"),
        ("a,a\n1,2\n", "all match a"),
        ("x,y\n1,2\n", 'no column is named "a". The columns are "x", "y"'),
        ("1,2\n3,4\n", "no header row"),
        ("a,b\n", "no rows under the header"),
        ("\n\n", "empty"),
        ("a,µ\n1,2\n".encode("cp1252"), 'not UTF-8 text. Save it as "CSV UTF-8"'),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_error_names_the_row(save_table, content, message):
    with pytest.raises(BurnishError, match=f"table.csv.*{message}"):
        read_table(save_table(content)).numbers("a")


def test_cell_may_contain_a_newline(save_table):
    table = read_table(save_table('a,note\n1,"two\nlines"\n2,"and\nagain"\n'))
    assert (table.texts("note"), table.row_numbers) == (["two\nlines", "and\nagain"], [2, 4])


def test_column_names_are_case_sensitive_first(data):
    table = read_table(data / "process" / "turning-means.csv")
    assert (table.numbers("d")[0], table.texts("D")[0]) == (0.7, "D30")


def test_real_tables_are_read_completely(data):
    assert len(read_table(data / "process" / "turning-readings.csv").numbers("ra")) == 2448
    assert len(read_table(data / "process" / "paint-thickness.txt").numbers("Y")) == 32
    assert read_numbers(data / "profile/exports/gocator-xyz.csv").values.shape == (35360, 3)
    assert ["End"] in read_rows(data / "profile/exports/gocator-surface.csv").cells


@seeded
@given(
    st.lists(st.lists(st.integers(-(10**7), 10**7), min_size=3, max_size=3), min_size=2),
    st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from(["", "Scan 4\n", "# Line 2, tube 7 of the day\n\n"]),
    st.booleans(),
    st.booleans(),
)
def test_numbers_round_trip_in_any_notation(
    save_table, integers, marks, line_end, title, has_header, trailing
):
    separator, decimal = marks
    values = np.array(integers) / 10_000
    rows = [["x", "y", "z"]] * has_header + [[f"{value:.4f}" for value in row] for row in values]
    lines = [separator.join(row).replace(".", decimal) + separator * trailing for row in rows]
    path = save_table(title + line_end.join(lines))
    numbers = read_numbers(path)
    assert np.array_equal(numbers.values, values)
    assert numbers.names == ("x", "y", "z") * has_header
    if has_header:
        assert np.array_equal(read_table(path).numbers("z"), values[:, 2])


def test_comment_below_header_keeps_units(save_table):
    assert read_numbers(save_table("x (um),z (um)\n# left flank\n3,4\n")).names == (
        "x (um)",
        "z (um)",
    )


def test_missing_first_point_keeps_its_index(save_table):
    numbers = read_numbers(save_table("N/A,N/A\n3,4\n5,6\n"))
    assert np.array_equal(numbers.values, [[np.nan] * 2, [3, 4], [5, 6]], equal_nan=True)


@seeded
@given(
    st.lists(st.text("0129.,-+e", min_size=1, max_size=6), min_size=1, max_size=2),
    st.sampled_from(["", "0.5", "0,5"]),
    st.sampled_from(",;"),
)
@example(["1,234"], "0.5", ",")
@example(["1.234"], "0,5", ";")
@example(["5,"], "0,5", ";")
def test_column_parser_agrees_with_cell_parser(cells, context_cell, delimiter):
    notation = Notation.from_rows([cells, [context_cell]], delimiter)
    if (values := notation.parse_plain_column(cells)) is not None:
        assert values.tolist() == [notation.parse_number(cell) for cell in cells]


def test_missing_numbers_keep_their_indices(save_table):
    numbers = read_numbers(save_table("3\n1,,5\n2,nan,6\n3,,\n"))
    assert np.array_equal(
        numbers.values, [[1, np.nan, 5], [2, np.nan, 6], [3, np.nan, np.nan]], equal_nan=True
    )
    assert numbers.preamble == [["3"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#REF!,2,3\n4,5,6\n", "row 1: .*#REF!"),
        ("x,z\n#REF!,2\n4,5\n", "row 2"),
        ("about 1,2\n3,4\n5,6\n", "row 1: .*about 1"),
        ("Left flank\n1..5;2\n3;4\n5;6\n", "row 2: .*1..5"),
        ("#REF!,2\n3,4\n5,6\n", "row 1: .*#REF!"),
        ("oops,2\n3,4\n5,6\n", "row 1: .*oops"),
        ("oops 2\noops 3\n3 4\n5 6\n", "row 1: .*oops"),
        ("#REF!,#REF!\n3,4\n5,6\n", "row 1: .*#REF!"),
        ("1,2\n3,4\n5\n", "row 3"),
        ("x,z\n", "no rows"),
        ("x,z\n# scan 1,2,3\n", "no rows"),
    ],
)
def test_invalid_row_is_not_skipped(save_table, text, message):
    with pytest.raises(BurnishError, match=message):
        read_numbers(save_table(text))


@pytest.mark.parametrize("caption", ["Points,2", "# scan 1,2", "Gain:,2", "Gain,2\n"])
def test_caption_with_a_number_is_not_data(save_table, caption):
    assert read_numbers(save_table(f"{caption}\n3,4\n5,6\n")).values.tolist() == [[3, 4], [5, 6]]


@pytest.mark.accuracy
@settings(seeded, max_examples=500)
@given(st.text('019.,;"\t\n\r -#ae(µ', max_size=60) | st.binary(max_size=30))
def test_arbitrary_file_parses_or_raises(save_table, content):
    path = save_table(content)

    def read_all_columns(path):
        table = read_table(path)
        assert all(len(table.numbers(name)) == len(table) for name in table.names)

    for reader in read_all_columns, read_numbers, read_rows:
        try:
            reader(path)
        except BurnishError as error:
            assert str(error).startswith(str(path)) and "\n" not in str(error)


@settings(seeded, max_examples=50)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r")).map(str.strip))
@example('<script>"; DROP, =1+1')
@example("=1+1")
@example("'=1+1")
def test_written_text_is_escaped_and_round_trips(save_table, text):
    write_table(path := save_table(""), ["ra_um", "part"], [[-1.5, text], [2, "plain"]])
    with path.open(encoding="utf-8-sig", newline="") as file:
        number, cell = list(csv.reader(file))[1]
    assert number == "-1.5" and not cell.startswith(("=", "+", "-", "@"))
    assert read_table(path).texts("part") == [text, "plain"]


def test_failed_write_keeps_the_previous_table(tmp_path):
    def generate_rows():
        yield [2]
        raise KeyboardInterrupt

    write_table(path := tmp_path / "out.csv", ["a"], [[1]])
    with pytest.raises(KeyboardInterrupt):
        write_table(path, ["a"], generate_rows())
    assert read_table(path).texts("a") == ["1"]
    assert list(tmp_path.iterdir()) == [path]


def test_quoted_numbers_do_not_start_the_block(save_table):
    numbers = read_numbers(save_table('"Origin\n10,20\non the fixture"\nx,z\n1,2\n3,4\n'))
    assert numbers.names == ("x", "z") and numbers.values.tolist() == [[1, 2], [3, 4]]


def test_unit_row_may_repeat_the_name_suffix(save_table):
    assert read_table(save_table("height_mm,b\nmm,mm\n1,2\n")).numbers("height_mm").tolist() == [1]
    assert read_table(save_table("height_mm (in),b\n1,2\n")).find("height_mm") is None
