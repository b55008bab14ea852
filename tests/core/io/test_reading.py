"""Small CSV files read alike however they were saved."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import corrkit


@given(
    values=st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=5),
    separator=st.sampled_from(",;\t|"),
    title=st.sampled_from(["", "Boxes, second take\n\n"]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_how_a_table_was_saved_does_not_matter(
    tmp_path_factory, values, separator, title, ending, case, encoding
):
    decimal = "," if separator == ";" else "."
    rows = [f"{repr(value).replace('.', decimal)}{separator} 007" for value in values]
    path = tmp_path_factory.mktemp("csv") / "table.csv"
    path.write_bytes((title + ending.join([case(f"time{separator} id"), *rows])).encode(encoding))
    table = corrkit.read_csv(str(path), ["time"], ["id"])
    assert table["time"].tolist() == pytest.approx(values)
    assert table["id"].tolist() == ["007"] * len(values)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"time,name\n1,a\n", "needs the columns time, id"),
        (b"time,id\n1,a\n\nsoon,b\n", "line 4: 'soon' under time is not a number"),
        (b"time,id\n1,5,a\n", "line 2 has 3 cells"),
        ("time,id\n1,é\n".encode("latin-1"), "UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_file(tmp_path, content, cause):
    (tmp_path / "boxes.csv").write_bytes(content)
    with pytest.raises(corrkit.InputError, match=f"boxes.csv: .*{cause}"):
        corrkit.read_csv(str(tmp_path / "boxes.csv"), ["time"], ["id"])
