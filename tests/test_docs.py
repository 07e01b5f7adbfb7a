"""What holds for every page, and the examples of the pages on the core. Other pages are run by their areas' tests."""

import re
import typing

import click
import pytest
from manual import DOCS, blocks

import rowgate
from rowgate.cli import cli
from rowgate.expressions import lockdown, vocabulary
from rowgate.spec.decode import keys_of
from rowgate.spec.document import read_text
from rowgate.spec.pipeline import PipelineSpec
from rowgate.spec.rules import TextFormat, Undrafted
from rowgate.spec.values import Section

PAGES = {path.name: path.read_text() for path in sorted(DOCS.glob("*.md"))}
MANUAL = "\n".join(PAGES.values())
NOW = "2026-03-09T09:00:00Z"
FILES = {
    "orders.csv": """id,customer,amount,currency,status,placed_at
1,ann,10.50,EUR,paid,2026-03-09 08:00:00
2,bo,20.00,EUR,open,2026-03-09 08:10:00
3,ann,-5.00,EUR,void,2026-03-09 08:20:00
4,bo,4.50,EUR,paid,2026-03-09 08:30:00
""",
    "customers.csv": "id\nann\nbo\n",
    "report.csv": "currency,total,usd_rate\nEUR,30.00,1.08\n",
    "journal.csv": "journal,month,account,debit,credit\n1,2026-01,cash,5,0\n1,2026-01,sales,0,5\n"
    "2,2026-02,cash,9,0\n2,2026-02,sales,0,9\n",
}
# For each pattern: a change to the data, and the check or flag that must then catch it.
FAULTS = {
    "Row count": (r"\n[34],.*", "", "enough_rows"),
    "Null rate": ("2,bo", "2,", "customer_filled"),
    "Range": ("20.00", "20000", "amounts_in_range"),
    "Uniqueness": ("2,bo", "1,bo", "unique_ids"),
    "References": ("2,bo", "2,cy", "known_customers"),
    "Freshness": (" 08:", " 05:", "fresh"),
    "Control totals": ("20.00", "20.01", "amount at source"),
    "Double entry": ("1,2026-01,cash", "2,2026-01,cash", "journals_balance"),
    "Period over period": ("", "", "SWING"),
    "Quarantine": ("20.00", "-20.00", "mostly_sound"),
}


def run(job, text, old="", new=""):
    for name, rows in FILES.items():
        job.file(name, re.sub(old, new, rows))
    job.file("orders.yaml", text if "source:" in text else f"source: orders.csv\n{text}")
    return rowgate.load("orders.yaml").run(now=NOW)


@pytest.mark.parametrize("text", blocks("pipeline.md", "yaml") + blocks("expressions.md", "yaml"), ids=len)
def test_the_references_examples_run(job, text):
    assert run(job, text).status == "published"


@pytest.mark.parametrize(("pattern", "text"), list(zip(FAULTS, blocks("patterns.md", "yaml"), strict=True)), ids=FAULTS)
def test_each_pattern_passes_good_data_and_catches_its_fault(job, pattern, text):
    old, new, caught_by = FAULTS[pattern]
    assert run(job, text).status == "published"
    result = run(job, text, old, new)
    assert result.flags.get(caught_by) or caught_by in [one.name for one in result.checks if one.status == "failed"]


def test_the_python_page(job):
    run(job, blocks("pipeline.md", "yaml")[0])
    exec("\n".join(blocks("python.md", "python")), {})


@pytest.mark.parametrize("page", PAGES)
def test_the_pipelines_on_a_page_have_no_mistakes(page):
    for text in blocks(page, "yaml"):
        if re.search("^(steps|source|columns|totals):", text, re.MULTILINE):
            document = read_text(text, page, DOCS)
            mistakes = [*document.mistakes, *lockdown.mistakes_in(document)]
            assert [str(mistake) for mistake in mistakes if not isinstance(mistake, Undrafted)] == []


def test_links_lead_somewhere():
    links = {link for link in re.findall(r"\]\(([^)#]+)", MANUAL) if "://" not in link}
    assert [link for link in links if not (DOCS / link).exists()] == []


def commands(group, path="rowgate"):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from commands(command, name) if isinstance(command, click.Group) else [(path, name)]


def sections(kind):
    if isinstance(kind, type) and issubclass(kind, Section):
        yield kind
        inner = [key.type for key in keys_of(kind).values()]
    else:
        inner = typing.get_args(kind)
    for each in inner:
        yield from sections(each)


def test_every_command_is_documented():
    def is_on(page, group, name):
        return f"{group} {name}" in page or (f"rowgate {group} " in page and f"| `{name}`" in page)

    assert [command for command in commands(cli) if not any(is_on(page, *command) for page in PAGES.values())] == []


def test_every_key_function_and_method_is_documented():
    keys = {key for section in sections(PipelineSpec) for key in keys_of(section)} | set(typing.get_args(TextFormat))
    assert [key for key in keys if not re.search(rf"`{key}[`:]", MANUAL)] == []
    assert [name for name in vocabulary.OURS if f"`{name}(" not in PAGES["expressions.md"]] == []
    assert [name for name in vars(rowgate.Pipeline) if name[0] != "_" and f"`{name}`" not in PAGES["python.md"]] == []
