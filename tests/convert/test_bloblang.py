from decimal import Decimal

import pytest

from rowgate.errors import RowgateError

YES, NO, FAILS = ["X"], [], ["UNDECIDED"]


def flagging(condition):
    return f'root = this\nroot.anomaly_flags = [if {condition} {{ "X" }}]\n'


@pytest.mark.parametrize(
    ("condition", "cases"),
    [
        ('this.a == "x"', [("x", YES), ("y", NO), (None, NO)]),
        ('this.a != "x"', [("x", NO), ("y", YES), (None, YES)]),
        ('this.a == "" || this.a == null', [("", YES), ("y", NO), (None, YES)]),
        ('this.a != null && this.a != ""', [("", NO), ("y", YES), (None, NO)]),
        ("this.a > 1", [(2, YES), (1, NO), (None, FAILS)]),
        ("this.a", [(True, YES), (False, NO), (None, NO)]),
        ("!this.a", [(True, NO), (False, YES), (None, FAILS)]),
        ("(this.a | 0) < 1", [(2, NO), (None, YES)]),
        ("this.a.or(5) > 1", [(0, NO), (None, YES)]),
        ("this.a == 1 || this.a == 2 && this.a == 3", [(1, NO), (2, NO)]),
        ("!(this.a > 1 && this.a < 3)", [(1, YES), (2, NO)]),
        ("10 - (this.a - 1) * 2 == 6", [(3, YES), (2, NO), (None, FAILS)]),
        ("this.a - -1 > 0", [(0, YES), (-1, NO)]),
        ("this.a / 2 == 1.5", [(3, YES), (2, NO)]),
        ("1 / this.a > 0", [(3, YES), (0, FAILS)]),
        ("this.a % 2 == 1", [(3.5, YES), (4, NO)]),
        ("this.a.abs().round() == 3", [(-2.5, YES), (2.4, NO)]),
        ("this.a.floor() != this.a.ceil()", [(1.5, YES), (2, NO)]),
        ("this.a.number().catch(-1) < 0", [("x", YES), ("2", NO), (None, YES)]),
        ('this.a.string() == "null"', [("x", NO), (None, YES)]),
        ('this.a.trim().lowercase() == "x"', [("\t X\n", YES), ("y", NO), (None, FAILS)]),
        ("this.a.trim().length() == 2", [("é", YES), ("ab", YES), ("a", NO)]),
        ('this.a.has_prefix("a") && !this.a.has_suffix("z")', [("ab", YES), ("az", NO)]),
        ('this.a.contains("@")', [("a@b", YES), ("ab", NO), (None, FAILS)]),
        ('this.a.contains("x")', [(["x", "y"], YES), (["xy"], NO), ([], NO)]),
        ('!["a", "b"].contains(this.a)', [("a", NO), ("c", YES), (None, YES)]),
        (r'this.a.re_match("\\d{2}")', [("x12", YES), ("x1", NO)]),
        ('this.a.split("-").index(-1) == "z"', [("a-z", YES), ("z-a", NO)]),
        ('this.a.uppercase().slice(1, -1) == "B"', [("abc", YES), ("abcd", NO)]),
        ('"<" + this.a + ">" == "<it\'s>"', [("it's", YES), ("x", NO)]),
        ("this.a.length() == 0", [([], YES), ([1], NO), (None, FAILS)]),
        ("this.a.all(n -> n > 0)", [([1], YES), ([0, 1], NO), ([], NO)]),
        ("this.a.any(this.n > 1)", [([{"n": 2}], YES), ([], NO), ([{"n": None}], FAILS)]),
        ("this.a.filter(n -> n > 1).length() == 2", [([2, 3, 0], YES), ([2], NO), ([2, 3, None], FAILS)]),
        ("this.a.map_each(i -> i.n * 2).sum() < 1", [([{"n": 1}], NO), ([], YES), ([{"n": None}], FAILS)]),
        ("this.a.any(a -> a > this.a.min())", [([1, 2], YES), ([1, 1], NO)]),
        ("this.a.unique().length() < this.a.length()", [([1, 1], YES), ([1, 2], NO)]),
        ("this.a.b.c > 1", [({"b": {"c": 2}}, YES), ({"b": {"c": 1}}, NO)]),
        ("this.a.ts_unix() > timestamp_unix()", [("2999-01-01T00:00:00Z", YES), ("2001-01-01T00:00:00Z", NO)]),
        ('this.a.sort().join("-") == "a-b"', [(["b", "a"], YES), ([], NO), (["a", None], FAILS)]),
        ('this.a.replace_all("-", "").re_replace_all("[0-9]+", "#") == "a#"', [("a-1-2", YES), ("1a", NO)]),
        ("this.a.max().pow(2) == 9", [([1, 3], YES), ([1], NO), ([], FAILS)]),
        ('this.a.type() == "null"', [(None, YES), (1, NO)]),
        ("this.a.bool(false)", [("true", YES), ("maybe", NO)]),
        ("this.a.0 == 7", [([7, 8], YES), ([8, 7], NO)]),
        ('match this.a { "x" => true, this == "y" => true, _ => false }', [("x", YES), ("y", YES), (None, NO)]),
        ("(if this.a > 1 { 1 } else { 2 }) == 2", [(0, YES), (2, NO), (None, FAILS)]),
    ],
)
def test_a_condition_keeps_its_meaning(converted, condition, cases):
    pipeline = converted(flagging(condition), "rules.blobl")
    assert pipeline.listed() == {}
    assert pipeline.flags([{"a": value} for value, _ in cases]) == [verdict for _, verdict in cases]


def test_an_if_without_else_leaves_the_variable_as_it_was(converted):
    pipeline = converted("""
        - mapping: |
            root = this
            let found = []
            let found = if this.qty > 10 { $found.append("BULK") }
            let found = if this.price < 0 { $found.append("Price is negative!") } else { $found }
            root.anomaly_flags = $found
            root.is_anomaly = $found.length() > 0
            root.grade = match $found.length() { 0 => "ok", 1 => "hm", _ => "bad" }
    """)
    rows = pipeline.rows([{"qty": 1, "price": 1}, {"qty": 11, "price": 1}, {"qty": 11, "price": -1}])
    assert [(row["anomaly_flags"], row["is_anomaly"], row["grade"]) for row in rows] == [
        ([], False, "ok"),
        (["BULK"], True, "hm"),
        (["BULK", "PRICE_IS_NEGATIVE"], True, "bad"),
    ]
    assert pipeline.notes == []


def test_only_the_first_branch_that_holds_is_taken(converted):
    pipeline = converted("""
        root = this
        root.anomaly_flags = []
        if this.n > 10 {
          root.anomaly_flags = root.anomaly_flags.append("HUGE")
        } else if this.n > 5 {
          root.anomaly_flags."-" = "BIG"
        }
    """)
    assert pipeline.flags([{"n": 11}, {"n": 6}, {"n": 1}]) == [["HUGE"], ["BIG"], []]


def test_thrown_errors_are_flags_and_deleted_messages_are_filtered(converted):
    pipeline = converted("""
        let who = this.who.or(throw("no one"))
        root = match {
          this.kind == "test" => deleted()
          this.n < 0 => throw("negative")
          _ => this
        }
    """)
    rows = pipeline.rows([{"kind": "test", "n": 1, "who": "a"}, {"n": -1, "who": "a"}, {"n": 1}, {"n": 1, "who": "a"}])
    assert [(row["anomaly_flags"], row["quality_score"]) for row in rows] == [
        (["NEGATIVE"], "review"),
        (["NO_ONE"], "review"),
        ([], "clean"),
    ]


def test_a_thrown_list_of_messages_gives_one_flag_each(converted):
    pipeline = converted("""
        let errors = [if this.a == null { "no a" }, if this.b < 0 { "low b" } else { "" }].filter(e -> e != "")
        root = if $errors.length() > 0 { throw("invalid: " + $errors.join(", ")) } else { this }
    """)
    assert pipeline.flags([{"a": 1, "b": 1}, {"a": None, "b": -1}]) == [[], ["NO_A", "LOW_B"]]


@pytest.mark.parametrize(("processor", "copy"), [("mapping", "ann"), ("mutation", "ANN")])
def test_this_changes_in_a_mutation_only(converted, processor, copy):
    pipeline = converted(f"""
        - {processor}: |
            root = this
            root.name = this.name.uppercase()
            root.copy = this.name
    """)
    named, unnamed = pipeline.rows([{"name": "ann"}, {"name": None}])
    assert (named["name"], named["copy"], named["anomaly_flags"]) == ("ANN", copy, [])
    assert "NAME_FAILED" in unnamed["anomaly_flags"]


@pytest.mark.parametrize(
    "mapping",
    [
        "root = this\nroot.card = deleted()",
        'root = this.without("card")',
        "root.id = this.id",
        'root = {"id": this.id}',
    ],
)
def test_a_field_that_the_mapping_drops_is_not_published(converted, mapping):
    (row,) = converted(mapping).rows([{"id": 1, "card": "4111"}])
    assert row["id"] == 1 and "4111" not in str(row)


def test_a_running_score_stays_short(converted):
    steps = "".join(f"let score = if this.n > {n} {{ $score + 2 }}\n" for n in range(40))
    pipeline = converted(f"root = this\nlet score = 0\n{steps}root.score = $score")
    assert [row["score"] for row in pipeline.rows([{"n": 0}, {"n": 3}])] == [Decimal(0), Decimal(6)]


def test_what_is_left_out_is_listed_by_line_and_the_rest_still_works(converted):
    pipeline = converted("""
        name: shop edge
        config:
          input:
            kafka: {sasl: {password: hunter2}}
          pipeline:
            processors:
              - mapping: |
                  root = this
                  let flags = []
                  let flags = if this.body.parse_json().x > 1 { $flags.append("ODD") }
                  let flags = if this.n > ${LIMIT:5} { $flags.append("OVER") }
                  let flags = if this.n < 0 { $flags.append("LOW") }
                  let unused = this.day.ts_parse("2006-01-02")
                  meta topic = "x"
                  root.anomaly_flags = $flags
              - log: {message: seen}
              - mutation: 'root.anomaly_flags = if this.n == -2 { this.anomaly_flags.append("LATER") }'
    """)
    assert sorted(pipeline.listed()) == [3, 10, 11, 13, 14, 16]
    assert "ODD" in pipeline.listed()[10] and "# - line 10: The flag ODD" in pipeline.text
    assert "hunter2" not in pipeline.text
    assert pipeline.flags([{"n": 1}, {"n": -1}, {"n": -2}]) == [[], ["LOW"], ["LOW", "LATER"]]


def test_differences_are_listed(converted):
    pipeline = converted(flagging('!this.exists("id") || this.code.length() > 3'))
    assert [(note.line, note.kind) for note in pipeline.notes] == [(2, "differs"), (2, "differs")]


def test_names_and_texts_stay_what_they_are(converted):
    text = "x'); drop table data; -- ${HOME} #: \n"
    condition = 'this."odd \\" name" == "x\'); drop table data; -- ${HOME} #: \\n" && this.order > 0'
    pipeline = converted(flagging(condition))
    assert pipeline.flags([{'odd " name': text, "order": 1}, {'odd " name': "x", "order": 1}]) == [YES, NO]


def test_a_syntax_error_has_its_line_in_the_config(converted):
    with pytest.raises(RowgateError, match=r"rules.yaml:4: This is not valid Bloblang: `'` is out of place"):
        converted("processors:\n  - mapping: |\n      root = this\n      root.a = 'x'\n")


def test_a_value_that_keeps_doubling_is_listed(converted):
    pipeline = converted("let a = this.n\n" + "let a = $a * $a\n" * 60 + "root = this\nroot.a = $a")
    assert ["too long" in message for message in pipeline.listed().values()] == [True]


def test_fields_that_are_set_from_each_other_are_listed(converted):
    pipeline = converted("root = this\nroot.a = this.b\nroot.b = this.a\nroot.c = this.a")
    assert sorted(pipeline.listed()) == [2, 3]
    assert pipeline.rows([{"a": 1, "b": 2}])[0]["c"] == 1
