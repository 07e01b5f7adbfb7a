import json
import re
from pathlib import Path

import jsonschema
import pytest
import ruamel.yaml

import rowgate
from rowgate.authoring.schema import HINTS

ROOT = Path(__file__).parents[2]


def lint(job, text, **options):
    job.pipeline(text)
    return [(one.line, one.level, one.message) for one in rowgate.lint("p.yaml", **options).findings]


def assert_found(findings, *wanted):
    assert [finding[:2] for finding in findings] == [one[:2] for one in wanted], findings
    assert all(one[2] in finding[2] for finding, one in zip(findings, wanted, strict=True)), findings


def test_every_mistake_comes_with_its_line_and_nothing_is_written(job):
    job.file("in.csv", "amount,day\n1,2026-01-01\n")
    text = """
        source: in.csv
        columns:
          day: {type: date, requierd: true}
        steps:
          - flag:
              A: amount >
              B: amont > 1
              C: lenn(amount) > 1
              D: day + day > 1
              E: {prompt: no refunds}
          - publish: in.csv
    """
    assert_found(
        lint(job, text),
        (4, "error", "`required`"),
        (7, "error", "Cannot parse"),
        (8, "error", "`amount`"),
        (9, "error", "`len`"),
        (10, "error", "day + day"),
        (11, "error", "draft"),
        (12, "error", "input"),
    )
    assert "p.yaml:8" in job.cli("lint", "p.yaml", exit=2).stderr
    assert job.json("lint", "p.yaml", exit=2)["findings"][0]["line"] == 4
    assert sorted(path.name for path in job.folder.iterdir()) == ["in.csv", "p.yaml"]


def test_what_is_only_unwise_is_a_warning(job):
    job.file("in.csv", "a\n1\n")
    text = """
        source: in.csv
        recipients: {ops: nonsense, finance: "${UNSET_ALERT_URL}"}
        steps:
          - flag: {EARLY: a > 1}
          - quarantine: q.csv
          - flag: {LATE: a > 2}
          - check: {silent: count(*) > 0}
          - {check: {heard: count(*) > 0}, notify: finance}
          - publish: ${UNSET_FOLDER}/out.csv
    """
    assert_found(
        lint(job, text), (3, "warning", "Apprise"), (7, "warning", "`LATE`"), (8, "warning", "no one to notify")
    )
    assert "p.yaml:7" in job.cli("lint", "p.yaml").stderr
    job.cli("lint", "p.yaml", "--fail-on-warning", exit=2)


def test_strict_demands_the_evidence(job):
    job.file("in.csv", "a\n1\n")
    text = """
        source: in.csv
        recipients: {ops: "${UNSET_ALERT_URL}"}
        notify: ops
        steps:
          - check:
              whole: {expect: a > 0, description: Positive, why: Policy, approved_by: Controller}
              part: {expect: a > 0, why: Policy}
    """
    assert lint(job, text) == []
    assert_found(lint(job, text, strict=True), (8, "error", "`description`, `approved_by`"))


@pytest.mark.parametrize("source", ["absent.csv", "'-'", "${UNSET_SOURCE}", "md:sales"])
def test_without_its_data_the_rest_is_still_checked(job, source):
    text = f"""
        source: {source}
        tables: {{shops: shops.csv}}
        columns: {{shop: {{references: shops.code}}}}
        steps:
          - lookup: {{table: shops, match: {{shop: id}}, take: [city]}}
          - flag: {{A: amount * rate > 5, B: lowr(city) = 'x'}}
    """
    assert_found(lint(job, text), (2, "warning", "not checked"), (3, "warning", "`shops`"), (7, "error", "`lower`"))


def test_a_sample_stands_in_for_the_source(job):
    job.file("sample.csv", "amount\n1\n")
    assert_found(lint(job, "steps:\n  - flag: {A: amont > 1}\n", source="sample.csv"), (3, "error", "`amount`"))


def test_a_json_field_that_comes_late_is_no_mistake(job):
    job.ndjson("in.ndjson", [{"pad": "x" * 200}] * 5000 + [{"late": 1}])
    assert lint(job, "source: in.ndjson\nsteps:\n  - flag: {A: late > 1}\n") == []


def test_the_names_in_tests_are_checked(job):
    job.file("in.csv", "a\n1\n")
    text = """
        source: in.csv
        steps:
          - flag: {BIG: a > 1}
        tests:
          - {name: one, rows: [], expect: {}}
          - {name: two, vars: {cap: 1}, expect: {status: paused}}
          - {name: three, expect: {checks: {sise: failed}}}
          - {name: four, expect: {flags: [[BIGG]]}}
    """
    wanted = [(6, "error", "nothing"), (7, "error", "`cap`"), (8, "error", "`sise`"), (9, "warning", "`BIG`")]
    assert_found(lint(job, text), *wanted)


@pytest.mark.parametrize("text", ["a: [", "- 1", "", "timezone: Mars/Base", "steps: 5", "tables: {t: {}}"])
def test_a_hopeless_file_is_a_finding_too(job, text):
    job.file("p.yaml", text)
    assert "error" in [finding.level for finding in rowgate.lint("p.yaml").findings]


def test_the_published_schema_is_current(job):
    published = (ROOT / "docs/pipeline.schema.json").read_text()
    assert published == job.cli("schema").stdout, "Run: rowgate schema > docs/pipeline.schema.json"


def test_the_schema_accepts_the_examples_and_describes_only_real_keys():
    schema = rowgate.schema()
    jsonschema.Draft7Validator.check_schema(schema)
    for path in ROOT.glob("examples/*/*.yaml"):
        jsonschema.validate(ruamel.yaml.YAML(typ="safe").load(path), schema)
    assert set(HINTS) <= set(re.findall(r'"(\w+)": \{"description"', json.dumps(schema)))


@pytest.mark.parametrize(
    ("pipeline", "is_sound"),
    [
        ({"columns": {"a": "integer", "b": {"values": [1, "x", None]}}, "notify": []}, True),
        ({"steps": [{"check": {"a": {"expect": "count(*) > 1", "tolerance": 5, "by": "shop"}}}]}, True),
        ({"steps": [{"chek": {"a": "true"}}]}, False),
        ({"steps": [{"publish": "a.csv", "quarantine": "b.csv"}]}, False),
        ({"columns": {"a": {"format": "phone"}}}, False),
        ({"allow_empty": "perhaps"}, False),
        ({"tests": [{"name": "no expectation"}]}, False),
    ],
)
def test_the_schema_and_lint_agree(job, pipeline, is_sound):
    assert jsonschema.Draft7Validator(rowgate.schema()).is_valid(pipeline) == is_sound == rowgate.lint(pipeline).passed
