import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowgate.authoring.writing import Commented, to_yaml, write_new
from rowgate.errors import RowgateError
from rowgate.spec.nodes import from_yaml

PIECES = [*"'\"#:,[]{}&*!|>%@`-?\\\n\t \x85\u2028\0é", "null", "true", "1", "1e3", "a", "word " * 12, "---", "..."]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
values = st.recursive(
    texts | st.integers(-9, 9) | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=300)
@given(values, texts)
def test_any_text_reads_back_as_it_was_and_remarks_stay_remarks(value, remark):
    text = to_yaml({"key": Commented(value, remark)}, header=[remark], footer=[remark])
    assert from_yaml(text, "p.yaml").plain() == {"key": value}


def test_an_existing_file_is_replaced_only_when_asked(tmp_path):
    path = tmp_path / "new" / "p.yaml"
    write_new(path, "first")
    with pytest.raises(RowgateError, match=r"already exists.*--force"):
        write_new(path, "second")
    assert path.read_text() == "first"
    write_new(path, "third", force=True)
    assert [(file.name, file.read_text()) for file in path.parent.iterdir()] == [("p.yaml", "third")]
