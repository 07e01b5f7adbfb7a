import pytest

from rowgate.errors import RowgateError


def on_column(test):
    return f"models:\n  - name: orders\n    columns:\n      - name: a\n        data_tests:\n          - {test}\n"


def rows_of(values):
    return [value if isinstance(value, dict) else {"a": value} for value in values]


@pytest.mark.parametrize(
    ("test", "values", "failing"),
    [
        ("not_null", ["x", "", None], [2]),
        ("unique", [1, 1, 2, None, None], [0, 1]),
        ("accepted_values: {values: [x, 'o''k', NO]}", ["x", "o'k", "NO", "y", None], [3]),
        ("accepted_values: {arguments: {values: [1, 2], quote: false}}", [1, 3, None], [1]),
        ("accepted_values: {values: ['01']}", ["01", "1"], [1]),
        ("relationships: {to: ref('people'), field: id}", [1, 3, None], [1]),
        ("""relationships: {to: "source('raw', 'people')", field: id, where: a > 3}""", [1, 3, 4, None], [2]),
        ("""dbt_utils.relationships_where: {to: "ref('people')", field: id, to_condition: vip}""", [1, 2, None], [1]),
        ("relationships: {to: ref('orders'), field: b}", [{"a": 1, "b": None}, {"a": 2, "b": 1}], [1]),
        ("dbt_utils.accepted_range: {min_value: 0, max_value: 5}", [0, 5, 6, None], [2]),
        ("dbt_utils.accepted_range: {min_value: 0, inclusive: false}", [0, 1, None], [0]),
        ("dbt_utils.accepted_range: {max_value: b + 1}", [{"a": 3, "b": 1}, {"a": 3, "b": 2}, {"a": 3}], [0]),
        ("dbt_utils.expression_is_true: {expression: '>= 0 -- why'}", [0, -1, None], [1]),
        ("dbt_utils.not_accepted_values: {values: [x]}", ["x", "y", None], [0]),
        ("dbt_utils.not_empty_string", [" ", "y", None], [0]),
        ("dbt_utils.sequential_values", [4, 1, 2], [0]),
        ("not_null: {config: {where: b > 0}}", [{"b": 1}, {"b": 0}, {"b": None}, {"a": 1, "b": 1}], [0]),
        ("unique: {where: b}", [{"a": 1, "b": True}, {"a": 1, "b": False}, *[{"a": 2, "b": True}] * 2], [2, 3]),
        ("{test_name: not_null, name: has_a}", [1, None], [1]),
    ],
)
def test_a_test_fails_the_rows_that_dbt_fails(converted, test, values, failing):
    pipeline = converted(on_column(test))
    pipeline.table("people", "id,vip\n1,true\n2,false\n,true\n")
    assert pipeline.notes == []
    flags = pipeline.flags(rows_of(values))
    assert [n for n, raised in enumerate(flags) if raised] == failing
    assert not any("UNDECIDED" in raised for raised in flags)


@pytest.mark.parametrize(
    ("test", "passing", "failing"),
    [
        ("not_null", [1], [1, None]),
        ("not_null: {config: {error_if: '>1'}}", [1, None], [1, None, None]),
        ("unique: {config: {error_if: '>1'}}", [1, 1, 1], [1, 1, 2, 2]),
        ("accepted_values: {values: [x], error_if: '>=2'}", ["y", "y"], ["y", "z"]),
        ("dbt_utils.at_least_one", [1, None], [None]),
        ("dbt_utils.not_constant", [1, 2], [1, 1, None]),
        ("dbt_utils.not_null_proportion: {at_least: 0.5}", [1, None], [1, None, None]),
        ("dbt_utils.equal_rowcount: {compare_model: ref('people')}", [1, 2], [1]),
        ("dbt_utils.fewer_rows_than: {compare_model: ref('people')}", [1], [1, 2]),
        ("dbt_utils.recency: {field: a, datepart: day, interval: 2}", ["2026-03-08"], ["2026-03-07"]),
    ],
)
def test_an_error_pauses_the_run(converted, test, passing, failing):
    pipeline = converted(on_column(test))
    pipeline.table("people", "id\n1\n2\n")
    statuses = [pipeline.run(rows_of(values), now="2026-03-09T08:00:00Z").status for values in (passing, failing)]
    assert statuses == ["published", "paused"]


def test_a_warning_flags_and_lets_the_run_go_on(converted):
    pipeline = converted("""
        models:
          - name: orders
            columns:
              - name: id
                tests:
                  - unique
                  - accepted_values: {values: [1, 2], config: {severity: warn}}
    """)
    warned = pipeline.run([{"id": 1}, {"id": 3}])
    assert (warned.status, warned.flags["ID_VALUES"]) == ("published", 1)
    assert pipeline.run([{"id": 3}, {"id": 3}]).status == "paused"


def test_tests_on_the_model_and_its_contract(converted):
    pipeline = converted("""
        models:
          - name: orders
            config: {contract: {enforced: true}}
            constraints: [{type: check, expression: "b != 'bad'"}]
            tests:
              - dbt_utils.unique_combination_of_columns: {combination_of_columns: [a, b]}
            columns:
              - {name: a, data_type: bigint, constraints: [{type: not_null}]}
    """)
    rows = [{"a": 1, "b": None}, {"a": 1, "b": None}, {"a": None, "b": "x"}, {"a": 2, "b": "bad"}, {"a": 1.5, "b": "y"}]
    assert pipeline.flags(rows) == [["A_B_UNIQUE"], ["A_B_UNIQUE"], ["A_REQUIRED"], ["EXPRESSION"], ["A_TYPE"]]


@pytest.mark.parametrize(
    ("test", "reason"),
    [
        ("my_own_test", "macro"),
        ("other_package.unique", "macro"),
        ("not_null: {enabled: false}", "disabled"),
        ("not_null: {colour: red}", "`colour`"),
        ("""not_null: {where: "day > {{ var('start') }}"}""", "Jinja"),
        ("not_null: {where: 'day > dateadd(day, -1, current_date)'}", "`dateadd`"),
        ("not_null: {where: 'a in (select a from other)'}", "`other`"),
        ("not_null: {where: 'random() < 0.1'}", "random"),
        ("not_null: {where: 'true) or (true'}", "one expression"),
        ("accepted_values", "`values`"),
    ],
)
def test_a_test_without_a_counterpart_is_listed(converted, test, reason):
    pipeline = converted(on_column(test))
    assert reason in pipeline.listed()[6]
    assert pipeline.flags([{"a": None, "b": 1}]) == [[]]


SEVERAL = """
    models:
      - {name: plain, description: No tests.}
      - {name: first, columns: [{name: a, tests: [not_null]}]}
    sources:
      - name: raw
        tables:
          - {name: second, columns: [{name: b, tests: [not_null]}]}
"""


def test_the_other_models_are_listed_and_can_be_chosen(converted):
    first = converted(SEVERAL)
    assert "--model raw.second" in first.listed()[7]
    assert first.flags([{"a": None, "b": None}]) == [["A_REQUIRED"]]
    assert converted(SEVERAL, model="raw.second").flags([{"a": None, "b": None}]) == [["B_REQUIRED"]]
    with pytest.raises(RowgateError, match="Did you mean `first`"):
        converted(SEVERAL, model="frist")


def test_a_misspelled_key_is_listed(converted):
    pipeline = converted(on_column("unique") + "      - {name: b, test: [not_null]}\n")
    assert "Did you mean `tests`?" in pipeline.listed()[7]
