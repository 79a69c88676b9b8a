import pickle

from model.errors import FileError


def test_file_error_escapes_and_truncates_cause_and_survives_pickling():
    error = FileError("a.txt", "found \x1b[2J\n\ud800" + "x" * 10**6 + " in it")
    assert str(error).startswith(r"a.txt: found \x1b[2J\n\ud800xx")
    assert str(error).endswith("xx in it")
    assert len(str(error)) < 700
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
