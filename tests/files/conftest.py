import pytest

from dask_frf.files import ReadOptions, parts, read_table, text


@pytest.fixture
def small_parts(monkeypatch):
    """Divide tiny files into many partitions."""
    monkeypatch.setattr(text, "SPAN_CHARS", 200)
    monkeypatch.setattr(parts, "PARTITION_BYTES", 2000)


@pytest.fixture
def load():
    """Read a table whole, checking that every partition has the promised dtypes."""

    def load(location, columns=None, **options):
        frame = read_table(str(location), ReadOptions(**options), columns)
        promised = frame.dtypes.astype(str).to_dict()
        assert all(part.compute().dtypes.astype(str).to_dict() == promised for part in frame.to_delayed())
        return frame.compute().reset_index(drop=True)

    return load
