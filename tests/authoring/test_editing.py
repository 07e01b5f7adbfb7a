import pytest

import rowgate
from rowgate.authoring import editing
from rowgate.spec.document import read_file


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("r:\n  prompt: p", "r:\n  prompt: p\n  when: a > 1\n"),
        ("r:\n    prompt: é😀 # why\n\n# next\ns: 1\n", "r:\n    prompt: é😀 # why\n    when: a > 1\n\n# next\ns: 1\n"),
        ("r:\n  prompt: |\n    p\n  # next\n  z: 1\n", "r:\n  prompt: |\n    p\n  when: a > 1\n  # next\n  z: 1\n"),
        ("r: {prompt: 'p, q',\n  z: 1}\n", "r: {prompt: 'p, q', when: a > 1,\n  z: 1}\n"),
        ("r: {when: old, prompt: p}\n", "r: {when: a > 1, prompt: p}\n"),
        ("r:\n  when: old  # why\n  prompt: p\n", "r:\n  when: a > 1  # why\n  prompt: p\n"),
        ("r:\n  when: >-  # why\n    old\n    sql\n\n  prompt: p\n", "r:\n  when: a > 1  # why\n\n  prompt: p\n"),
    ],
)
def test_a_value_is_set_and_all_else_stays(before, after):
    assert editing.with_value(before, ["r"], "when", "a > 1", after="prompt") == after


@pytest.mark.parametrize("sql", ["'a' = b", "a in (1, 2)", "a = ': #x'", '"a b" > 1', " or ".join(["a = 'x  y'"] * 30)])
@pytest.mark.parametrize("text", ["r: {prompt: p}\n", "r:\n  prompt: p\n  when: old # why\n"])
def test_any_sql_survives_yaml(text, sql):
    assert rowgate.spec.nodes.from_yaml(editing.with_value(text, ["r"], "when", sql), "").plain()["r"]["when"] == sql


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a: 1\n", "a: 1\ntests:\n  - new: 1\n"),
        ("a:\n  - b: [1]\n# end\n", "a:\n  - b: [1]\ntests:\n  - new: 1\n# end\n"),
        ("tests: []  # soon\na: 1\n", "tests:  # soon\n  - new: 1\na: 1\n"),
        ("tests:\n- old: 1\n# about a\na: 1\n", "tests:\n- old: 1\n- new: 1\n# about a\na: 1\n"),
        ("x: &x 1\ntests:\n  - old: *x\na: 1\n", "x: &x 1\ntests:\n  - old: *x\n  - new: 1\na: 1\n"),
        ("tests: [{old: 1}]\n", "tests: [{old: 1}, {new: 1}]\n"),
        ('{"a": 1}', '{"a": 1, tests: [{new: 1}]}'),
    ],
)
def test_items_are_added(before, after):
    assert editing.with_items(before, "tests", [{"new": 1}]) == after


def test_an_edit_that_would_reach_through_an_alias_is_refused():
    with pytest.raises(rowgate.RowgateError, match="alias"):
        editing.with_value("r: &r {prompt: p}\ns: *r\n", ["r"], "when", "a > 1")


def test_saving_keeps_line_ends_rights_and_links(job):
    real = job.file("real.yaml", b"\xef\xbb\xbfname: a\r\n")
    real.chmod(0o600)
    (job.folder / "p.yaml").symlink_to(real)
    editing.save(read_file(job.folder / "p.yaml"), "name: b\n")
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (b"\xef\xbb\xbfname: b\r\n", 0o600)
