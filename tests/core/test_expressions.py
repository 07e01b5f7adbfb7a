from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pytest

NOW = "2026-03-09T09:00:00Z"


def judged(desk, rows, cases, **options):
    """Every rule in one run. Each is asked twice, so that unknown can be told from false."""
    rules = {
        f"{n}{side}": {side: rule, "if_null": "pass"} for n, rule in enumerate(cases) for side in ("when", "unless")
    }
    flags = [row.split() for row in desk.flags(rows, {"flag": rules}, **options)]
    return {
        rule: "".join("T" if f"{n}when" in row else "F" if f"{n}unless" in row else "U" for row in flags)
        for n, rule in enumerate(cases)
    }


def test_numbers_and_nulls(desk, format):
    cases = {
        "a / b > 0": "TUU",
        "a // b = 0": "TUU",
        "a % b = 1": "TUU",
        "ln(b) < 1": "TUF",
        "a in (1, null)": "TUU",
        "a in (1, 'x')": "TFU",
        "a = ''": "FFU",
        "a > '1.5'": "FTU",
        "nullif(a, '') is null": "FFT",
        "coalesce(a, 'none') = 'none'": "FFT",
        "a > avg(a)": "FTU",
        "A > (select avg(a) from source)": "FTU",
        "b not in (select a from source)": "TTT",
        "source_row() = 2": "FTF",
        "lag(b) over () = 2 -- in the source's order": "UTF",
    }
    assert judged(desk, [{"a": 1, "b": 2}, {"a": 3, "b": 0}, {"a": None, "b": 4}], cases, format=format) == cases


def test_text_that_meets_a_number(desk):
    cases = {"s = 7": "FTFU", "s <> 7": "TFTU", "s = '7'": "FFFU", "s::int > 1": "UTTU", "s = n": "FFTU"}
    assert judged(desk, "s,n|abc,1|007,7|1.5,1.50|,4", cases) == cases


def test_nested_items(desk):
    rows = [
        {"item": 1, "items": [{"q": 1, "p": 0.1}, {"q": 2, "p": 0.2}]},
        {"item": 2, "items": []},
        {"item": 3, "items": None},
        {"item": 4, "items": [{"q": None, "p": 0}, {"q": 20, "p": 0}]},
    ]
    cases = {
        "any_of(items, i -> i.q > 10)": "FFUT",
        "all_of(items, lambda i: i.q > 0)": "TTUU",
        "all_of(items, i -> i.q < 10)": "TTUF",
        "any_of(items, I -> i.Q > item)": "TFUT",
        "any_of(items, item -> item.q = 2)": "TFUU",
        "any_of(items, i -> i.absent > 1)": "UFUU",
        "any_of(items, i -> i.q in (select item from source))": "TFUU",
        "list_sum([i.p for i in items]) = 0.3": "TUUF",
    }
    assert judged(desk, rows, cases) == cases


def test_times_follow_the_pipelines_clock_and_zone(desk):
    cases = {
        "t > now() - interval 2 hour": "TF",
        "now() - t > interval $hours hour": "FT",
        "age(t) > interval 7 day": "FT",
        "t >= $since": "TF",
        "t < $since + interval 1 day": "FT",
        "t::date = today()": "TF",
        "hour(now()) = 18": "TT",
    }
    options = {"now": NOW, "timezone": "Asia/Tokyo", "vars": {"hours": 2, "since": "2026-03-01"}}
    assert judged(desk, "t|2026-03-09 17:00:00|2026-02-01 17:00:00", cases, **options) == cases


@pytest.mark.parametrize("unit", ["ms", "ns"])
def test_a_time_in_any_unit_compares_with_now(desk, unit):
    rows = pa.table({"t": pa.array([datetime(2026, 3, 9, 8), datetime(2026, 3, 1)], pa.timestamp(unit))})
    cases = {"t > now() - interval 2 hour": "TF", "now() - t > interval 1 day": "FT"}
    assert judged(desk, rows, cases, now=NOW) == cases


def test_floats_compare_as_they_are_written_and_nan_is_null(desk):
    rows = pa.table({"p": [0.1, 0.7], "q": [3.0, 0.1], "n": [float("nan"), 600.0]})
    cases = {"p * q = 0.3": "TF", "p + q = 0.8": "FT", "n > 500": "UT", "n is null": "TF", "isnan(n)": "TF"}
    assert judged(desk, rows, cases) == cases


def test_a_column_that_is_empty_today_fits_any_use(desk, format):
    rows = [{"n": 1, "day": "2026-01-01", "e": None, "f": None}, {"n": 2, "day": "2026-01-02", "e": None, "f": None}]
    cases = {"coalesce(e, 0) = 0": "TT", "coalesce(e, n) = 1": "TF", "f < day": "UU", "f - day > 3": "UU"}
    assert judged(desk, rows, cases, format=format) == cases


def test_odd_column_names(desk):
    rows = 'Order ID,order,a.b,"x""y",größe,data,comment,set,count|1,1,1,1,1,1,1,1,1'
    names = ['"order id"', "order", '"a.b"', '"x""y"', "Größe", "data", "comment", "set", "count"]
    assert set(judged(desk, rows, [f"{name} = 1" for name in names]).values()) == {"T"}


def test_repeated_leaves_out_keys_with_a_null(desk):
    cases = {"repeated(a)": "TTTTFF", "repeated(a, b)": "TTFFFF"}
    assert judged(desk, "a,b|1,x|1,x|2,|2,|,y|,y", cases) == cases


def test_a_long_list_of_values(desk):
    assert desk.verdicts("a|1|9999", f"a in ({', '.join(map(str, range(5000)))})") == "TF"


def test_a_hundred_rules_keep_their_order(desk):
    rules = {f"R{n}": f"a > {n}" for n in reversed(range(100))}
    assert desk.flags("a|2|0", {"flag": rules}) == ["R1 R0", ""]


@pytest.mark.parametrize("out", ["o.csv", "o.ndjson"])
def test_money_is_exact_from_every_format_to_every_output(desk, job, format, out):
    rows = [{"fee": 0.1}, {"fee": 0.2}, {"fee": 1234567890123.45}, {"fee": -1234567890123.45}]
    steps = [{"check": {"total": "sum(fee) = 0.30"}}, {"group": {"values": {"fee": "sum(fee)"}}}, {"publish": out}]
    result = desk.run(rows, *steps, format=format, totals={"fees": {"of": "sum(fee)", "control": "0.3"}})
    assert [(check.status, check.observed) for check in result.checks] == [("passed", Decimal("0.3"))] * 2
    assert desk.column("fee") == [Decimal("0.3")]
    assert "0.3" in (job.folder / out).read_text() and "0.300" not in (job.folder / out).read_text()


def test_a_half_rounds_away_from_zero(desk, format):
    rows = [{"amount": amount, "rate": 2} for amount in (1.23, -5.35, 2.01, 1.2299, None)]
    desk.run(rows, {"derive": {"usd": "round(amount / rate, 2)"}}, format=format)
    assert desk.column("usd") == [0.62, -2.68, 1.01, 0.61, None]


def test_a_currency_conversion_does_not_overflow(desk):
    desk.run("amount,rate|9876543210.99,1.123456789012", {"derive": {"usd": "amount * rate"}})
    assert desk.column("usd") == [Decimal("9876543210.99") * Decimal("1.123456789012")]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("regexp_matches(s, '(')", "not a valid pattern"),
        ("d > 'soon'", "`soon` is compared with a date"),
        ("d = '09/03/2026'", "Write it as '2026-03-31'"),
        ("n > '2026-01-01'", "is compared with a number"),
        ("d > 2026-01-01", "Write `date '2026-01-01'`"),
        ('s = "nine"', "'single quotes'"),
        ("n + 1", "gives a number, not true or false"),
        ("n", "is used as true or false"),
        ("lenght(s) > 1", "Did you mean `length`?"),
        ("n > $cap", "no var `cap`"),
        ("n > 1) or (n < 0", "Cannot parse"),
        ("flagged('NOPE') > 0", "No earlier step raises"),
    ],
)
def test_a_slip_is_an_error_and_never_an_unknown(desk, rule, words):
    assert words in desk.error("s,n,d|a,5,2026-03-09", {"flag": {"X": rule}})
