import pytest


def test_all_mistakes_at_once_each_with_its_line(job):
    job.file("in.csv", "amount,kind\n1,a\n")
    job.pipeline("""
        source: in.csv
        colums: {}
        timezone: Europe/Pariss
        steps:
          - flag:
              LOW: amont < 0
              HIGH: amount >
          - derive:
              net: amount - taxx
              gross: net * 2
              label: uper(kind)
          - lookup: {table: shops, match: kind, take: city}
          - check:
              sound: sum(gross) > 0 and count(city) > 0
              total: {expect: sum(amount) > 0, tolerence: 1}
              kinds: count(knid) > 0
    """)
    expected = {3: "`columns`", 4: "`Europe/Paris`", 7: "`amount`", 8: "stops short", 10: "`taxx`", 12: "`upper`"}
    expected |= {13: "`shops`", 16: "`tolerance`", 17: "`kind`"}
    lines = job.cli("run", "p.yaml", exit=2).stderr.splitlines()
    assert [line.split(": ")[1] for line in lines] == [f"p.yaml:{number}" for number in expected]
    assert all(words in line for words, line in zip(expected.values(), lines, strict=True))


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ('flag:\n      X: "a" > 0', "`>`"),
        ("flag: {X: a in (1, 2)}", "`>`"),
        ("flag:\n      X: any_of(a, lambda i: i > 0)", "`>`"),
        ("flag:\n      X: a = 'no #2'", "`>`"),
        ("flag:\n      X: !a", "`>`"),
        ("publish: {to: ${OUT}.csv}", "`>`"),
        ("flag:\n      X: a > ${cap}", "`$name`"),
        ("flag: {X: a > 0, X: a > 1}", "repeated"),
        ("flag: {X: ''}", "empty"),
        ("flag: {UNDECIDED: a > 0}", "built in"),
        ("flag: {X: {prompt: Too large}}", "rowgate draft"),
        ("flags: {X: a > 0}", "Did you mean `flag`?"),
        ("check: {x: {expect: count(*) > 0, allow: 1}}", "`tolerance`"),
        ("check: {x: {expect: sum(a) between 1 and 2, tolerance: 1}}", "single comparison"),
        ("publish: ''", "empty"),
        ("publish: out.txt", ".parquet"),
        ("publish: ${ROWGATE_TEST_UNSET}/out.csv", "environment variable"),
        ("publish: ./in.csv", "part of the input"),
    ],
)
def test_a_slip_in_the_file(job, step, words):
    job.file("in.csv", "a\n1\n")
    job.pipeline(f"source: in.csv\nsteps:\n  - {step}\n")
    message = job.error()
    assert message.startswith(f"p.yaml:{4 + step.count(chr(10))}: ") and words in message


def test_a_var_takes_the_type_of_its_default(job):
    job.file("in.csv", "a,code\n9,007\n")
    job.pipeline("source: in.csv\nvars: {cap: 5, code: x}\nsteps:\n  - flag: {BIG: a > $cap, HIT: code = $code}\n")
    assert job.run(vars={"cap": "10", "code": "007"}).flags == {"BIG": 0, "HIT": 1}
    assert "must be a number" in job.error(vars={"cap": "ten"})
    assert "Did you mean `cap`?" in job.error(vars={"caps": 1})
