"""Reads a pipeline from its file, its text or a dict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from rowgate.errors import Mistake, PipelineError, Place
from rowgate.spec import nodes
from rowgate.spec.decode import Decoder
from rowgate.spec.pipeline import PipelineSpec
from rowgate.spec.values import Expression


class Document(msgspec.Struct, frozen=True):
    """A pipeline with what it was read from. If it has `mistakes`, `spec` holds only the parts that were sound."""

    spec: PipelineSpec
    text: str
    file: str
    """As the user named it; empty for a dict."""
    folder: Path
    """Where relative paths start."""
    expressions: tuple[Expression, ...]
    mistakes: tuple[Mistake, ...]


def read_file(path: Path) -> Document:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(nodes.MAX_BYTES + 1)
    except OSError as error:
        raise PipelineError([Mistake(f"Cannot read the pipeline: {error.strerror}.", at=Place(str(path)))]) from None
    except UnicodeDecodeError:
        raise PipelineError([Mistake("This is not UTF-8 text.", "Save it as UTF-8.", Place(str(path)))]) from None
    return read_text(text, str(path), path.absolute().parent)


def read_text(text: str, file: str, folder: Path) -> Document:
    try:
        return _document(nodes.from_yaml(text, file or "pipeline"), text, file, folder)
    except Mistake as mistake:
        raise PipelineError([mistake]) from None


def read_dict(pipeline: Mapping[str, Any], folder: Path) -> Document:
    try:
        root = nodes.from_python(pipeline)
    except Mistake as mistake:
        raise PipelineError([mistake]) from None
    # JSON is YAML, so the text that the ledger keeps can be read again for an approval.
    text = msgspec.json.format(msgspec.json.Encoder(decimal_format="number").encode(root.plain())).decode()
    return _document(root, text, "", folder)


def _document(root: nodes.Node, text: str, file: str, folder: Path) -> Document:
    if not isinstance(root.value, tuple):
        raise Mistake("This is not a pipeline.", "It needs keys such as `name`, `source` and `steps`.", root.at)
    if all(key.value != "name" for key, _ in root.value):
        default = (nodes.Node("name", root.at), nodes.Node(Path(file).stem or "pipeline", root.at))
        root = nodes.Node((default, *root.value), root.at)
    decoder = Decoder()
    spec = decoder.attempt(root, PipelineSpec, "the pipeline")
    if spec is msgspec.UNSET:
        raise PipelineError(decoder.mistakes)
    mistakes = (*decoder.mistakes, *spec.dangling_names())
    return Document(_with_step_names(spec), text, file, folder, tuple(decoder.expressions), mistakes)


def _with_step_names(spec: PipelineSpec) -> PipelineSpec:
    """An unnamed step is called after its kind: `derive`, then `derive 2`."""
    taken, seen = {step.name for step in spec.steps}, Counter[str]()
    steps = []
    for step in spec.steps:
        name = step.name
        while not step.name and name in taken:
            seen[step.kind] += 1
            name = step.kind if seen[step.kind] == 1 else f"{step.kind} {seen[step.kind]}"
        steps.append(msgspec.structs.replace(step, name=name))
    return msgspec.structs.replace(spec, steps=tuple(steps))
