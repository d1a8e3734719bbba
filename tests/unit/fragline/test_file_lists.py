import pytest

from fragline import FraglineError
from fragline.cli.commands.batches import read_file_ids

IDS = ["0190c1d2-e3f4-7a5b-8c6d-7e8f9a0b1c2d", "0190c1d2-e3f4-7a5b-8c6d-7e8f9a0b1c2e"]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_list_of_files_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    path = tmp_path / "files.txt"
    path.write_text(f"{IDS[0].upper()}\t# Köln\n\n# later\n  {IDS[1]} ", encoding, newline=newline)
    assert read_file_ids(path) == {IDS[0]: 1, IDS[1]: 4}
    for text, told in (
        (f"\n{IDS[0]}\nvan 7\n", "line 3: 'van 7'"),
        (f"{IDS[0]}\n" * 2, "line 2.*line 1"),
        ("# none", "no files"),
    ):
        path.write_text(text, encoding, newline=newline)
        with pytest.raises(FraglineError, match=told):
            read_file_ids(path)
