from decimal import Decimal

import pytest

ROWS = "k,a,b|x,1,2|x,3,0|y,,4"
UNREADABLE = "k,a|x,1|x,tbd|y,3"


@pytest.mark.parametrize(
    ("check", "status", "observed"),
    [
        ("sum(a) = 4", "passed", 4),
        ("duplicates(k) = 0", "failed", 1),
        ("duplicates(k, a) = 0", "passed", 0),
        ("null_percent(a) filter (where k = 'y') < 100", "failed", 100),
        ("percentile_cont(0.5) within group (order by a) = 2", "passed", 2),
        ("count(*) filter (where repeated(k)) = 0", "failed", 2),
        ("sum(a) / min(b) < 1", "failed", None),
        ("count(*) >= previous(count(*))", "not_run", 3),
        ("count(*) >= previous(count(*)) and sum(a) > 9", "failed", 3),
        ("a between 0 and 2", "failed", 2),
        ({"expect": "a between 0 and 2", "if_null": "pass", "allow": 1}, "passed", 1),
        ({"expect": "a > 0", "allow": "33%"}, "failed", 1),
        ({"expect": "a > 0", "where": "k = 'x'"}, "passed", 0),
        ({"expect": "sum(a) > 5", "tolerance": 1}, "passed", 4),
        ({"expect": "sum(a) = 5", "tolerance": "20%"}, "passed", 4),
        ({"expect": "sum(a) = 5", "tolerance": "19.9%"}, "failed", 4),
        ({"expect": "sum(a) > 0", "by": "k"}, "failed", 1),
        ({"expect": "count(*) > 1", "by": ["upper(k)"], "allow": "50%"}, "passed", 1),
        ({"expect": "sum(a) > 0", "where": "k = 'z'"}, "failed", None),
    ],
)
def test_verdicts(desk, check, status, observed):
    result = desk.check(ROWS, check)
    assert (result.status, result.observed) == (status, observed)


@pytest.mark.parametrize(
    ("check", "status"),
    [
        ("sum(a) > 0", "failed"),
        ("a is null or a > 0", "failed"),
        ("(select sum(a) from source) > 0", "failed"),
        ("not exists (select 1 from data where a < 0)", "failed"),
        ({"expect": "sum(a) > 0", "by": "k"}, "failed"),
        ({"expect": "sum(a) > 0", "where": "k = 'y'"}, "passed"),
        ({"expect": "sum(a) > 0", "if_null": "pass"}, "passed"),
        ("count(*) = (select count(*) from source)", "passed"),
    ],
)
def test_an_unreadable_cell_leaves_unknown_whatever_reads_it(desk, check, status):
    assert desk.check(UNREADABLE, check).status == status


@pytest.mark.parametrize(
    "step",
    [
        {"derive": {"a": "a * 2"}},
        {"group": {"by": "k", "values": {"a": "sum(a)"}}},
        {"sql": "with t as (from data) select * replace (a * 2 as a) from t"},
    ],
)
def test_it_is_still_unknown_after_a_step(desk, step):
    assert desk.check(UNREADABLE, "sum(a) > 0", step).message.startswith("Unknown: 1 row could not be read.")


def test_one_checks_error_leaves_the_others_standing(desk):
    checks = {"broken": "sum(k::int) > 0", "sound": "avg(b) = 2"}
    broken, sound = desk.run(ROWS, {"check": checks, "on_fail": "continue"}).checks
    assert (broken.status, sound.status, sound.observed) == ("failed", "passed", Decimal(2))
    assert "'x'" not in broken.message and len(desk.column("k")) == 3


@pytest.mark.parametrize("after", [{"derive": {"z": "k::int"}}, {"group": {"pivot": "z", "values": {"n": "count(*)"}}}])
def test_an_error_behind_a_closed_gate_is_not_reached(desk, after):
    result = desk.run(ROWS, {"check": {"many": "count(*) > 5"}}, {"derive": {"z": "k::int"}}, after)
    assert (result.status, result.gate) == ("paused", "check")


def test_flagged_counts_the_current_rows(desk):
    checks = {"any": "flagged() = 2", "one": "flagged('BIG') = 1", "unknown": "flagged('UNDECIDED') = 1"}
    assert desk.run(ROWS, {"flag": {"BIG": "a > 2"}}, {"check": checks}).status == "published"


@pytest.mark.parametrize(("allow_empty", "status"), [(False, "paused"), (True, "published")])
def test_an_empty_source(desk, allow_empty, status):
    assert desk.run("a,b", {"flag": {"X": "coalesce(a, 0) = b"}}, allow_empty=allow_empty).status == status


def test_a_failing_groups_sum_of_integers_keeps_every_digit(job):
    job.file("in.csv", "shop,n\na,9007199254740992\na,1\n")
    job.pipeline("source: in.csv\nsteps:\n  - check:\n      small: {expect: sum(n) < 5, by: shop}\n")
    job.run()
    job.cli("show", "p.yaml", "--failures", "failures.parquet")
    assert job.column("sum(n)", "failures.parquet") == [9007199254740993]
