import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from dask_frf.files import column_names

ARFF = """% A comment
@relation weather
@attribute 'sky cover' {clear, 'light rain', nuageux_é}
@attribute heat numeric
@data
"""


def test_arff_accents_apart_from_their_letters(tmp_path, load):
    path = tmp_path / "data.arff"
    path.write_text(ARFF + "nuageux_e\u0301,3\n", encoding="utf-8")
    assert load(path)["sky cover"].tolist() == ["nuageux_é"]


@pytest.mark.parametrize("row", ["'light rain' , 2", "'light rain'\t2", "'light rain',2,", "'light rain',2 % it's, so"])
def test_arff_rows_as_people_type_them(tmp_path, load, row):
    path = tmp_path / "data.arff"
    path.write_text(f"{ARFF}{row}\n", encoding="utf-8")
    assert load(path).to_numpy().tolist() == [["light rain", 2]]


def test_arff(tmp_path, load, small_parts):
    path = tmp_path / "data.arff"
    path.write_text(ARFF + "clear,1\n'light rain',?\n% note\n?,2.5\nnuageux_é,3\n" * 20, encoding="utf-8")
    categories = ["clear", "light rain", "nuageux_é"]
    sky = pd.Categorical.from_codes([0, 1, -1, 2] * 20, categories)
    assert_frame_equal(load(path), pd.DataFrame({"sky cover": sky, "heat": [1, None, 2.5, 3] * 20}))
    assert column_names(str(path)) == ["sky cover", "heat"]


@pytest.mark.parametrize(
    "row", ["snow,1", "clear", "clear,1,5", "{0 clear, 1 2}", "clear,1,{2}", "'clear,1", "clear,x"]
)
def test_bad_arff_rows(tmp_path, load, row):
    (tmp_path / "data.arff").write_text(ARFF + row, encoding="utf-8")
    with pytest.raises(ValueError, match="cannot be read as ARFF"):
        load(tmp_path / "data.arff")


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (r"'it\'s'", "it's"),
        ('"it\'s"', "it's"),
        (r"'say \"a, b\"'", 'say "a, b"'),
        (r"'\'(-inf-5]\''", "'(-inf-5]'"),
        (r"'C:\\new'", "C:\\new"),
        (r"'a\tb\nc'", "a\tb\nc"),
        (r"'50\% {x}'", "50% {x}"),
        ("' padded '", " padded "),
        ("'?'", "?"),
        ("a&amp;b", "a&amp;b"),
    ],
)
def test_arff_quotes_and_escapes(tmp_path, load, written, value):
    header = f"@attribute 'K' string\n@attribute {written} {{b, {written}}}\n"
    (tmp_path / "data.arff").write_text(f"{header}@data\n{written},{written}\n?,b\n")
    found = load(tmp_path / "data.arff").astype(object).fillna("missing")
    assert found.to_dict("list") == {"K": [value, "missing"], value: [value, "b"]}


@pytest.mark.parametrize(
    ("pattern", "written", "expected"),
    [
        ("", "2001-04-03T12:13:14", "2001-04-03 12:13:14"),
        ('"dd/MM/yyyy hh:mm a"', '"03/04/2001 01:13 PM"', "2001-04-03 13:13"),
        ("'yyyy-MM-dd HH:mmZ'", "'2001-04-03 12:13+0100'", "2001-04-03 11:13Z"),
    ],
)
def test_arff_dates(tmp_path, load, pattern, written, expected):
    (tmp_path / "data.arff").write_text(f"@attribute at date {pattern}\n@data\n{written}\n?\n")
    assert load(tmp_path / "data.arff")["at"].tolist() == [pd.Timestamp(expected), pd.NaT]
