import pickle
import zipfile

import fsspec
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from dask_frf.files import ReadOptions, column_names, parts, read_parts, read_table
from dask_frf.files.csv.parse import parse_values
from dask_frf.table.frames import TEXT_DTYPE

HEADER = "size,count,kind\n"
BODY = "1.5,1,a\n,2,b\n-3.25,3,é\n4.5,4,a\n"
CLEAN = HEADER + BODY
EXPECTED = pd.DataFrame({"size": [1.5, None, -3.25, 4.5], "count": [1, 2, 3, 4], "kind": ["a", "b", "é", "a"]})
EXPECTED = EXPECTED.astype({"kind": TEXT_DTYPE})


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv", encoding="utf-8"):
        with fsspec.open(str(tmp_path / name), "wb", compression="infer") as stream:
            stream.write(content.encode(encoding))
        return str(tmp_path / name)

    return save


@pytest.mark.quick
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("é", "e\u0301"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n,", "\n?,"),
        CLEAN.replace("\n,", "\n NA,"),
        "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
        "Survey of sizes\n\n" + CLEAN,
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", "   ,  ").replace("a\n", '"a"\n'),
    ],
)
def test_saved_forms_equal_the_clean_file(save, load, content):
    path = save(content)
    assert_frame_equal(load(path), EXPECTED)
    assert column_names(path) == list(EXPECTED)


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        ("Survey,,\n,,\n" + CLEAN, "--skip-rows 2", {"skip_rows": 2}),
        (CLEAN.replace("\n,", "\n-,"), "--missing '-'", {"missing": ["-"]}),
        (CLEAN.replace(",", " "), "--delimiter", {"delimiter": " "}),
        (HEADER + '"1,5",1,a\n,2,b\n"-3,25",3,é\n"4,5",4,a\n', "--decimal", {"decimal": ","}),
    ],
)
def test_a_refusal_names_the_flag_that_settles_it(save, load, content, message, options):
    with pytest.raises(ValueError, match=message):
        load(save(content))
    assert_frame_equal(load(save(content), **options), EXPECTED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (CLEAN + "1,2,c,extra\n", "4 cells"),
        (CLEAN + "1,2\n" + BODY, "2 cells"),
        (CLEAN + BODY * 100 + "1,2\n", "2 cells"),
        (CLEAN + '1,2,"open\n3,4,"b\n', "Line 6 .* quote"),
        ("a,b\n01/02/2024,1\n03/02/2024,2\n", "holds dates"),
        ("a,b,\n" + "1,2,\n" * 300 + "1,2,3\n", "no name"),
        ("a,a\n1,2\n", "named 'a'"),
        ("a;b\n1,234;x\n2,500;y\n", "decimals or thousands"),
        ('a,b\n"1,234.50",x\n"$12",y\n', "holds numbers"),
        ("y,n,a\nn,y,b\ny,n,a\n", "--no-header"),
        ("0,1,2,3\n1.5,2.5,3.5,1\n", "--no-header"),
    ],
)
def test_doubtful_files_are_refused(save, content, message):
    with pytest.raises(ValueError, match=message):
        read_table(save(content))


def test_no_header(save, load):
    assert_frame_equal(load(save(BODY)), EXPECTED.set_axis(["column1", "column2", "column3"], axis=1))


def test_spaces_around_cells(save, load):
    frame = load(save('n, day, place\n1, 2024-01-31 , "Rome, Italy"\n2, 2024-02-01, "Oslo, Norway"\n'))
    assert frame.iloc[0].tolist() == [1, pd.Timestamp("2024-01-31"), "Rome, Italy"]


def test_header_alone(save, load):
    assert load(save(HEADER)).shape == (0, 3)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encodings(save, load, small_parts, encoding):
    path = save(HEADER + BODY * 20, encoding=encoding)
    with pytest.raises(ValueError, match="--encoding"):
        load(path)
    assert_frame_equal(load(path, encoding=encoding), pd.concat([EXPECTED] * 20, ignore_index=True))


@pytest.mark.parametrize("limit", [0, 10**6])
def test_types_that_show_late(save, load, small_parts, monkeypatch, limit):
    monkeypatch.setattr(parts, "PARTITION_BYTES", limit)  # whether the first pass keeps what it parsed
    early = "1,,1,true,2020-01-02\n" * 250
    frame = load(save("a,b,c,d,e\n" + early + "0.4,word,?,,2020-01-02 10:30:00\n"))
    assert frame.dtypes.astype(str).tolist() == ["float64", "str", "Int64", "boolean", "datetime64[us]"]
    assert frame.iloc[-1, :2].tolist() == [0.4, "word"]


@pytest.mark.parametrize(("limit", "passes"), [(10**6, 1), (1000, 2)])
def test_a_small_table_is_parsed_once_and_never_travels(save, small_parts, monkeypatch, limit, passes):
    calls = []

    def counting_parse(*args, **kwargs):
        calls.append(1)
        return parse_values(*args, **kwargs)

    monkeypatch.setattr("dask_frf.files.csv.read.parse_values", counting_parse)
    monkeypatch.setattr(parts, "PARTITION_BYTES", limit)
    table = read_parts(save(HEADER + BODY.replace(",a", ",secret") * 50))
    expected = pd.concat([EXPECTED.replace("a", "secret")] * 50, ignore_index=True)
    assert_frame_equal(table.to_frame().compute().reset_index(drop=True), expected)
    assert len(calls) == passes * len(table.extents)
    sent = pickle.dumps(table.read_part)
    assert b"secret" not in sent
    assert_frame_equal(pd.concat(map(pickle.loads(sent), table.extents), ignore_index=True), expected)


@pytest.mark.parametrize("name", ["data.csv", "data.csv.gz", "data.csv.bz2", "data.csv.xz", "data.csv.zip"])
def test_partitions_respect_quoted_newlines(save, load, small_parts, name):
    notes = ['say "é",\n,\n' * (i % 30) + "end" for i in range(40)]
    expected = pd.DataFrame({"id": range(40), "pipe": '5" wide', "note": notes})
    expected = expected.astype({"pipe": TEXT_DTYPE, "note": TEXT_DTYPE})
    rows = "".join(f'{i},5" wide,"{note.replace(chr(34), chr(34) * 2)}"\n' for i, note in enumerate(notes))
    path = save("id,pipe,note\n" + rows, name)
    assert read_table(path).npartitions > 5
    assert_frame_equal(load(path), expected)


def test_unused_and_text_columns_are_not_judged(save, load):
    path = save("code,b\n007,1\n008,2\n009,3\nx,4\n")
    assert list(load(path, columns=["b", "absent"])) == ["b"]
    assert load(path, text_columns=["code"])["code"].tolist() == ["007", "008", "009", "x"]


def test_files_come_in_natural_order_and_match_by_name(save, load, tmp_path):
    save("b,a\n6,5.5\n", "part10.csv")
    save("a,b\n3,4\n", "part2.csv")
    assert load(tmp_path / "part*.csv").to_dict("list") == {"a": [3, 5.5], "b": [4, 6]}
    save("a,c\n3,4\n", "part3.csv")
    with pytest.raises(ValueError, match="different columns"):
        load(tmp_path)


def test_wide_file(save):
    names = [f"c{i}" for i in range(3000)]
    frame = read_table(save(";".join(names) + "\n" + (";".join(["1,5"] * 3000) + "\n") * 3)).compute()
    assert list(frame) == names
    assert frame.to_numpy().sum() == 1.5 * 9000


def test_damaged_and_crowded_archives(save, tmp_path):
    save(CLEAN, "cut.csv.gz")
    (tmp_path / "cut.csv.gz").write_bytes((tmp_path / "cut.csv.gz").read_bytes()[:-12])
    with pytest.raises(ValueError, match="damaged"):
        read_table(str(tmp_path / "cut.csv.gz"))
    with zipfile.ZipFile(tmp_path / "two.csv.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(ValueError, match="2 entries"):
        read_table(str(tmp_path / "two.csv.zip"))


def test_locations(save, load, tmp_path):
    for location in ("absent.csv", "absent*.csv"):
        with pytest.raises(FileNotFoundError):
            load(tmp_path / location)
    path = save(CLEAN, "data [1]")
    with pytest.raises(ValueError, match="--format"):
        load(path)
    assert_frame_equal(load(path, format="csv"), EXPECTED)


def test_storage_options_stay_out_of_the_repr():
    assert "hush" not in repr(ReadOptions(storage_options={"secret": "hush"}))


SALES = "shop,sold,amount\n" + "".join(f"s{n},{n},{n}.5\n" for n in range(40))


@pytest.mark.parametrize(
    "footer",
    [
        "Total,780,800.0\n",
        ",,\nGrand Total:,,800\n,,\n",
        "TOTAL,780,800\nAverage,19.5,20\n\nSource: our tills\n",
        "Summe,780,800",
        "Mean,19.5,20\n",
        ",780,800\n",
        "All shops,780,800\n",
    ],
)
def test_totals_are_not_data(save, load, small_parts, footer):
    assert_frame_equal(load(save(SALES + footer)), load(save(SALES)))


@pytest.mark.parametrize(
    "rows",
    ["Total,1,2.5\ns,2,1.5\nTotal,3,4.5\n", "Totals Ltd,1,2.5\n", "s,780,1.5\n", "Average,3,4\n", "s,-779,0\n,1,\n"],
)
def test_data_is_not_totals(save, load, rows):
    assert len(load(save(SALES + rows))) == 40 + rows.count("\n")


@pytest.mark.parametrize("row", ["Total,5,6", "Total,19.5,20", "Average,20,20"])
def test_what_may_be_totals_or_data_is_refused(save, row):
    with pytest.raises(ValueError, match=f"'{row.partition(',')[0]}' .* may be data or a row of totals"):
        read_table(save(SALES + row))


@pytest.mark.parametrize(
    "form",
    ["%Y-%m", "%m/%Y", "%b-%y", "%B %Y", "%d%b%Y", "%m/%d/%Y  %I:%M %p", "%a, %d %b %Y %H:%M:%S GMT", "%c", "%Y-W%W"],
)
def test_dates_do_not_become_categories(save, load, form):
    path = save(
        "when,n\n" + "".join(f'"{day:{form}}",1\n' for day in pd.date_range("2020-01-09", periods=20, freq="40D"))
    )
    with pytest.raises(ValueError, match="'when' holds dates"):
        load(path)
    assert load(path, text_columns=["when"])["when"].dtype == "str"


@pytest.mark.parametrize("cells", [["May", "June"], ["10-19", "20-29"], ["1.2.3", "1.2.4"], ["Q1", "Q2"]])
def test_categories_do_not_become_dates(save, load, cells):
    assert load(save("kind,n\n" + "".join(f"{cell},1\n" for cell in cells)))["kind"].tolist() == cells


def test_long_integers_stay_apart(save, load, small_parts):
    keys = [*range(100), 10**19 + 1, 10**19 + 2]
    found = load(save("key,mass\n" + "".join(f"{key},2e30\n" for key in keys)))
    assert found["key"].tolist() == keys
    assert found["mass"].dtype == "float64"


@pytest.mark.parametrize(
    ("other", "options", "expected"),
    [("DE", {}, None), ("", {}, "NA"), ("DE", {"text_columns": ["land"]}, "NA"), ("", {"missing": ["NA"]}, None)],
)
def test_na_among_codes(save, load, other, options, expected):
    found = load(save(f"land,n\nNA,1\nFR,2\n{other},3\n"), **options)["land"]
    assert found.isna()[0] if expected is None else found[0] == expected


def test_years_may_be_names(save):
    with pytest.raises(ValueError, match="--header"):
        read_table(save("2019,2020,2021\n5,3,8\n1,9,2\n"))
