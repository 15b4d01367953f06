import pytest


@pytest.fixture(autouse=True)
def in_a_new_folder_with_no_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
