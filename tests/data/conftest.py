import pytest

from hatfit.data.text import chunks


@pytest.fixture
def save(tmp_path):
    def save(text, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return save


@pytest.fixture
def small_chunks(monkeypatch):
    """Make a file of a few kilobytes cross as many chunk boundaries as a huge one."""
    monkeypatch.setattr(chunks, "FIRST_BYTES", 256)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 512)
    monkeypatch.setattr(chunks, "LAST_BYTES", 64)
