import pandas as pd
import pytest

import corrkit
from corrkit.groups.manifest import rows_of


@pytest.mark.parametrize(
    "text",
    [
        "id,x,y,condition\n007,a b.csv,sub/c.csv,rest\n",
        "\ufeffID;X;Y;Condition;age\r\n007 ; a b.csv;sub/c.csv;rest;31\r\n;;;;\r\n",
        'My study\n\ncondition\ty\tx\tid\tgiven\nrest\tsub/c.csv\t"a b.csv"\t007\t\n',
    ],
)
def test_a_manifest_reads_alike_however_it_was_saved(tmp_path, text):
    (tmp_path / "study.csv").write_text(text, "utf-8", newline="")
    (row,) = rows_of(tmp_path / "study.csv")
    assert row.labels == {"id": "007", "condition": "rest"}
    assert row.sources == {"x": str(tmp_path / "a b.csv"), "y": str(tmp_path / "sub/c.csv")}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,x,y\n", "no rows"),
        ("name,x,y\n1,a,b\n", "needs the columns id, x"),
        ("id,x,y\n1,a,b\n2,c,\n", "line 3 has no y"),
        ("id,x,y\n1,a,b\n1,c,d\n", "line 2 and line 3 are both '1'"),
        ("id,x,y\n1,a,b\n2,./b,a\n", "same x and y"),
    ],
)
def test_a_faulty_manifest_is_refused_by_line(tmp_path, text, cause):
    (tmp_path / "study.csv").write_text(text)
    with pytest.raises(corrkit.InputError, match=rf"study\.csv: .*{cause}"):
        rows_of(tmp_path / "study.csv")


def test_patterns_find_every_id_that_has_either_file(tmp_path):
    root = tmp_path / "trial [1]"
    for name in "sub-01/01_a.x", "sub-01/01_b.x", "sub-02/02_a.y", "sub-03/04_a.x":
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    x, y = (f"{root}/sub-{{id}}/{{id}}_{{condition}}.{side}" for side in "xy")
    rows = rows_of(x, y, f"{root}/{{condition}}.z")
    assert [(row.id, row.condition) for row in rows] == [("01", "a"), ("01", "b"), ("02", "a")]
    assert rows[2].sources["x"] == f"{root}/sub-02/02_a.x"
    assert rows[1].sources["given"] == f"{root}/b.z"
    with pytest.raises(corrkit.InputError, match="no file matches"):
        rows_of(x, f"{y}z")


def test_a_dataframe_is_a_manifest(tmp_path):
    table = pd.DataFrame({"id": [1, 2], "x": [tmp_path / "a", tmp_path / "b"], "given": None})
    assert [(row.id, [*row.sources]) for row in rows_of(table)] == [("1", ["x"]), ("2", ["x"])]


def test_a_workbook_with_a_title_and_backslashes_is_a_manifest(tmp_path):
    cells = [["My study"], [], ["ID", "X", "Condition", None], [7, r"sub\a.csv ", "NA"], []]
    cells = [(row + [None] * 4)[:4] for row in (*cells, ["008", "b.csv", "rest", "a remark"])]
    with pd.ExcelWriter(file := tmp_path / "study.xlsx") as book:
        pd.DataFrame([["Read me"]]).to_excel(book, sheet_name="notes")
        pd.DataFrame(cells).to_excel(book, sheet_name="rows", header=False, index=False)
    first, second = rows_of(file.rename(file.with_suffix(".XLSX")))
    assert (first.labels, second.id) == ({"id": "7", "condition": "NA"}, "008")
    assert first.sources == {"x": str(tmp_path / "sub/a.csv")}
    file.write_text("id,x")
    with pytest.raises(corrkit.InputError, match=r"study\.xlsx: it does not open as a workbook"):
        rows_of(file)
