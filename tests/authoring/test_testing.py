import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rowgate
from rowgate.evaluation import Evaluator

EXAMPLES = sorted(Path(__file__).parents[2].glob("examples/*/*.yaml"))

SALES = """
name: sales
source: {from: in.csv, delimiter: ;}
tables: {shops: shops.csv}
vars: {cap: 100}
recipients: {ops: "${OPS_URL}", finance: "${FINANCE_URL}"}
notify: [ops]
columns:
  shop: {references: shops.id}
  amount: {type: decimal, min: 0}
steps:
  - flag: {LARGE: amount > $cap}
  - quarantine: out/held.csv
  - filter: amount <> 0
  - name: gate
    notify: [finance]
    check:
      no_drop: count(*) >= previous(count(*))
  - publish: out/sales.csv
"""


def failures(job, *cases, pipeline=SALES, **options):
    job.file("shops.csv", "id\nA\nB\n")
    job.file("p.yaml", pipeline + "tests:\n" + "".join(f"  - {{name: t, {case}}}\n" for case in cases))
    return ["\n".join(case.failures) for case in job.load().test(**options).tests]


ONE = "rows: [{shop: A, amount: 1}]"
DROP = f"{ONE}, previous: [{{shop: A, amount: 1}}, {{shop: B, amount: 2}}]"
MIXED = "rows: [{shop: Z, amount: 500}, {shop: A, amount: 0}, {shop: A, amount: tbd}, {shop: B, amount: 5}]"


def test_true_expectations_pass_and_nothing_is_published(job):
    cases = [
        f"{MIXED}, expect: {{status: published, flags: [[LARGE, SHOP_REFERENCE], [], [AMOUNT_TYPE], []]}}",
        f"{MIXED}, expect: {{flags: [[]], notified: [], checks: {{no_drop: not_run, has_rows: passed}}}}",
        f"{DROP}, expect: {{status: paused, checks: {{no_drop: failed}}, notified: [finance, ops]}}",
        f"{DROP}, approved: gate, expect: {{status: published, checks: {{no_drop: bypassed}}}}",
        f"{ONE}, vars: {{cap: 0}}, expect: {{flags: [[LARGE]], checks: {{has_rows: failed}}}}",
        f"{ONE}, tables: {{shops: [{{id: C}}]}}, expect: {{flags: [[SHOP_REFERENCE]]}}",
        f"{ONE}, tables: {{shops: []}}, expect: {{flags: [[SHOP_REFERENCE]]}}",
        f"{ONE}, expect: {{flags: [[]]}}",
        "rows: [], expect: {status: paused, notified: [ops]}",
        "source: never-came.csv, expect: {status: error, notified: [ops]}",
    ]
    assert failures(job, *cases) == [""] * len(cases)
    assert not (job.folder / "out").exists() and job.load().runs() == []


def test_each_false_expectation_says_what_happened(job):
    cases = {
        f"{DROP}, expect: {{status: published}}": "paused at gate (no_drop: count(*) is 1",
        f"{ONE}, expect: {{flags: [[LARGE]]}}": "Row 1 has the flags []; expected [LARGE].",
        f"{ONE}, expect: {{flags: [[], []]}}": "2 lists, for 1 row",
        f"{DROP}, expect: {{checks: {{no_drop: passed}}}}": "`no_drop` is failed; expected passed",
        f"{ONE}, expect: {{checks: {{has_rows: failed}}}}": "`has_rows` is passed",
        f"{DROP}, expect: {{notified: [ops]}}": "goes to [ops, finance]; expected [ops]",
        f"{ONE}, expect: {{status: error}}": "is published; expected error",
        "rows: [{shop: A}, {shp: B}], tables: {shops: absent.csv}, expect: {notified: [ops]}": "absent.csv",
        f"{DROP}, expect: {{output: shops.csv}}": "Nothing is published",
        f"{ONE}, previous: absent.csv, expect: {{status: error}}": "earlier run failed",
    }
    for got, wanted in zip(failures(job, *cases), cases.values(), strict=True):
        assert wanted in got
    assert "10 failed" in job.cli("test", "p.yaml", exit=1).stdout


def test_last_periods_file_against_its_known_output(job):
    job.file("jan.csv", "shop;amount;note\nA;1.50;x\nA;1.50;x\nB;2;\nB;500;held\n")
    job.file("same.csv", "note,shop,amount\n,B,2.000\nx,A,1.5\nx,A,1.50\n")
    job.ndjson("same.ndjson", [{"shop": s, "amount": a, "note": n, "anomaly_flags": []} for s, a, n in KNOWN])
    job.file("other.csv", "shop,amount,note\nA,1.5,x\nB,2.001,\nC,9,new\n")
    job.file("narrow.csv", "shop,amount,extra\nA,1.5,\nA,1.5,\nB,tbd,\n")
    files = ["same.csv", "same.ndjson", "other.csv", "narrow.csv"]
    same, as_json, other, narrow = failures(job, *(f"source: jan.csv, expect: {{output: {file}}}" for file in files))
    assert (same, as_json) == ("", "")
    assert other.splitlines()[1:] == [
        "  + row 2 is not expected: shop=A, amount=1.5, note=x",
        "  ~ row 3 (shop=B): amount is 2, expected 2.001",
        "  - row 3 of the file is missing: shop=C, amount=9, note=new",
    ]
    assert "`note` is published" in narrow and "`extra`" in narrow and "expected (unreadable)" in narrow


KNOWN = [("A", 1.5, "x"), ("A", 1.5, "x"), ("B", 2, None)]


@pytest.mark.parametrize("suffix", ["csv", "ndjson", "parquet", "xlsx"])
def test_a_runs_own_output_is_its_known_output(job, suffix):
    row = {"at": "2026-01-02T03:04:05Z", "day": "2026-01-02", "ok": True, "code": "007", "items": [{"price": 1.5}]}
    job.ndjson("in.ndjson", [row | {"n": 10}, row | {"n": 0.1, "code": ""}])
    pipeline = (
        f"source: in.ndjson\nsteps:\n  - flag: {{A: n > 1}}\n  - derive: {{third: n / 3}}\n  - publish: out.{suffix}\n"
    )
    job.file("p.yaml", pipeline)
    job.run()
    assert failures(job, f"expect: {{output: out.{suffix}}}", pipeline=pipeline) == [""]


def test_rows_are_read_with_the_sources_options_and_the_tests_clock(job):
    pipeline = """
source: {from: in.csv, date_format: '%d/%m/%Y', nulls: [n/a]}
columns: {day: {type: date, required: true}}
steps: [{flag: {OLD: {when: day < today() - 7, if_null: pass}}}]
"""
    rows = "rows: [{day: 01/02/2026}, {day: 02/01/2026}, {day: n/a}]"
    assert failures(
        job, f"{rows}, now: 2026-02-03, expect: {{flags: [[], [OLD], [DAY_REQUIRED]]}}", pipeline=pipeline
    ) == [""]


def test_a_history_lets_usual_fire(job):
    history = f"history: {json.dumps([[{'n': 100 + day % 3}] for day in range(8)])}"
    cases = [
        f"rows: [{{n: {n}}}], {history}, expect: {{checks: {{c: {to}}}}}" for n, to in [(101, "passed"), (5, "failed")]
    ]
    assert failures(job, *cases, pipeline="steps: [{check: {c: usual(sum(n))}}]\n") == ["", ""]


def test_cases_of_one_shape_share_a_plan_unless_it_depends_on_their_values(job, monkeypatch):
    plans, plan = [], Evaluator.plan
    monkeypatch.setattr(Evaluator, "plan", lambda self, reading: plans.append(1) or plan(self, reading))
    cases = [f"""rows: [{{n: {n}, k: "it's {n}"}}], expect: {{flags: [{["BIG"] * (n > 5)}]}}""" for n in range(10)]
    assert failures(job, *cases, pipeline="steps: [{flag: {BIG: n > 5}}]\n") == [""] * 10
    assert len(plans) == 1
    pivot = "steps: [{group: {values: {n: sum(n)}, pivot: k}}, {flag: {HAS_A: a > 0}}]\n"
    cases = ["rows: [{n: 1, k: a}], expect: {flags: [[HAS_A]]}", "rows: [{n: 1, k: b}], expect: {status: error}"]
    assert failures(job, *cases, pipeline=pivot) == ["", ""]


@settings(max_examples=3)
@given(
    st.lists(st.lists(st.sampled_from([1, -2, 7.5, None, "tbd", "6"]), min_size=1, max_size=2), min_size=4, max_size=6)
)
def test_a_case_gets_the_flags_that_a_run_gives(tmp_path_factory, batches):
    folder = tmp_path_factory.mktemp("same")
    pipeline = {"columns": {"n": {"type": "decimal", "min": 0}}, "steps": [{"flag": {"BIG": "n > 5"}}]}
    file, cases = folder / "p.yaml", []
    file.write_text(json.dumps(pipeline | {"steps": [*pipeline["steps"], {"publish": "out.ndjson"}]}))
    for rows in ([{"n": n} for n in batch] for batch in batches):
        (folder / "in.json").write_text(json.dumps(rows))
        rowgate.load(file).run(source=folder / "in.json")
        flags = [json.loads(line)["anomaly_flags"] for line in (folder / "out.ndjson").read_text().splitlines()]
        cases.append({"name": "t", "rows": rows, "expect": {"flags": flags}})
    file.write_text(json.dumps(pipeline | {"tests": cases}))
    assert [case.failures for case in rowgate.load(file).test().tests] == [[]] * len(cases)


def test_what_never_fired_is_listed_and_the_outcome_is_in_the_audit_log(job):
    failures(job, "rows: [{shop: A, amount: 77777}], expect: {flags: [[]]}")
    report = job.json("test", "p.yaml", exit=1)
    assert report["untested"] == {"rules": ["SHOP_REFERENCE", "AMOUNT_TYPE", "AMOUNT_RANGE"], "checks": ["no_drop"]}
    job.file("in.csv", "shop;amount\nA;1\n")
    assert job.run().definition == report["fingerprint"]
    job.load().audit_export("audit.json")
    entry = next(one for one in json.loads(Path("audit.json").read_text())["activity"] if one["action"] == "test")
    assert "outcome: failed" in entry["details"] and report["fingerprint"] in entry["details"] and entry["time"]
    job.cli("audit", "verify", "p.yaml")


def test_alerts_are_sent_only_on_request_and_marked(job, server, monkeypatch):
    monkeypatch.setenv("OPS_URL", f"json://{server.address}/hook")
    cases = [f"{DROP}, expect: {{status: paused}}", "rows: [], expect: {flags: []}"]
    assert (failures(job, *cases), server.requests) == (["", ""], [])
    paused, quiet = failures(job, *cases, send_alerts=True)
    assert "The alert to finance was not sent" in paused and "FINANCE_URL" in paused and not quiet
    [alert] = server.requests
    assert alert["title"] == "[TEST] Rowgate: sales paused at gate" and "no_drop" in alert["message"]


def test_junit(job):
    job.file(
        "p.yaml", 'steps: [{flag: {A: n > 1}}]\ntests:\n  - {name: "<a\\x01>", rows: [{n: 2}], expect: {flags: [[]]}}\n'
    )
    for _ in range(2):
        job.cli("test", "p.yaml", "--junit", "reports/junit.xml", exit=1)
    suite = ElementTree.parse("reports/junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.find("testcase").get("line")) == ("1", "1", "3")
    assert "[A]" in suite.find("testcase/failure").text
    assert "no JUnit report" in job.cli("test", "p.yaml", "--junit", "p.yaml", exit=2).stderr


@pytest.mark.parametrize(
    ("tests", "words"), [("", "no tests"), ("tests: [{name: t, rows: [], expect: {}}]", "p.yaml:2: This test expects")]
)
def test_a_suite_that_could_not_fail_is_an_error(job, tests, words):
    job.file("p.yaml", f"steps: [{{flag: {{A: n > 1}}}}]\n{tests}")
    assert words in job.cli("test", "p.yaml", exit=2).stderr


ORDERS = """# Orders.
source: in.csv  # daily
tables: {shops: shops.csv}
columns:
  id: {type: integer, unique: true, required: true}
  email: {format: email}
  shop: {references: shops.id}
  qty: {type: integer, min: 1, max: 99}
steps:
  - check: {volume: count(*) > 1000}
  - flag: {DEAR: price >= 250.5}
"""


def test_generated_cases_fire_every_rule_and_notice_a_moved_limit(job):
    job.file("shops.csv", "id\nA\n")
    job.file(
        "in.csv", "id,email,shop,qty,price,secret\n7,private@corp.example,Z,3,9.5,s\n8,private@corp.example,A,3,9.5,s\n"
    )
    file = job.file("p.yaml", ORDERS)
    report = job.load().test(generate=True)
    assert report.passed and (report.untested.rules, report.untested.checks) == ([], [])
    assert {"id is null", "qty has the wrong type", "shop is an unknown key"} < set(report.generated)
    text = file.read_text()
    assert text.startswith(ORDERS) and "private" not in text and "secret" not in text
    assert "Added 0 cases" in job.cli("test", "p.yaml", "--generate").stdout and file.read_text() == text
    file.write_text(text.replace("max: 99", "max: 100").replace(">= 250.5", "> 250.5"))
    failed = [case.name for case in job.load().test().tests if not case.passed]
    assert failed == ["qty is just above its maximum", "price is 250.5"]


def test_cases_are_generated_for_a_pipeline_from_init(job):
    job.file("in.csv", "Unit price;Booked on\n1,5;17.12.2025\n2,25;18.12.2025\n")
    rowgate.init("in.csv", "p.yaml")
    report = job.load().test(generate=True)
    assert report.passed and report.untested.rules == []


def test_cases_are_generated_with_no_data_at_all(job):
    job.file(
        "p.yaml",
        "columns: {day: {type: date, min: 2026-01-01}}\nsteps:\n  - flag:\n      A: any_of(items, i -> i.qty > 10)\n",
    )
    report = job.load().test(generate=True)
    assert report.passed and report.untested.rules == [] and "items.qty is 11" in report.generated


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_each_example_passes_its_own_tests_which_fire_every_rule(job, example):
    shutil.copytree(example.parent, "example", ignore=shutil.ignore_patterns("data", "out", ".rowgate"))
    report = job.json("test", f"example/{example.name}")
    assert report["tests"] and report["untested"] == {"rules": [], "checks": []}
    job.cli("lint", f"example/{example.name}")
