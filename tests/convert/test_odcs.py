import pytest

from rowgate.errors import RowgateError

HEAD = "apiVersion: v3.1.0\nkind: DataContract\nschema:\n  - name: orders\n"


def on_property(keys):
    return f"{HEAD}    properties:\n      - {{name: a, {keys}}}\n"


def options(kind, keys):
    return f"logicalType: {kind}, logicalTypeOptions: {{{keys}}}"


@pytest.mark.parametrize(
    ("keys", "values", "failing"),
    [
        ("logicalType: integer", ["1", "1.5", None], [1]),
        ("logicalType: string, required: true", ["x", "", None], [2]),
        ("primaryKey: true", [1, 1, 2, None], [0, 1, 3]),
        ("enum: [{value: x}, {value: y}]", ["x", "z", None], [1]),
        ("relationships: [{to: people.id}]", [1, 3, None], [1]),
        (options("number", "minimum: 0, maximum: 1.5"), [0, 1.5, 2, None], [2]),
        (options("number", "exclusiveMinimum: 0"), [0, 1, None], [0]),
        (options("number", "maximum: 1, exclusiveMaximum: true"), [0, 1], [1]),
        (options("number", "multipleOf: 0.1"), [0.3, 0.35], [1]),
        (options("integer", "format: u8"), [255, 256, None], [1]),
        (options("string", "minLength: 2, maxLength: 3"), ["a", "éé", "abcd", None], [0, 2]),
        (options("string", "pattern: '[0-9]'"), ["a1", "a", None], [1]),
        (options("string", "pattern: '^[0-9]+$'"), ["12", "a1"], [1]),
        (options("string", "pattern: '^a|b$'"), ["ax", "xb", "xa"], [2]),
        (options("string", "format: email"), ["a@example.com", "a"], [1]),
        (options("date", "format: dd/MM/yyyy, minimum: 2026-02-01"), ["01/02/2026", "02/01/2026"], [1]),
        (options("array", "minItems: 1, uniqueItems: true"), [[1], [], [1, 1]], [1, 2]),
    ],
)
def test_a_property_flags_the_rows_that_break_it(converted, keys, values, failing):
    pipeline = converted(on_property(keys))
    pipeline.table("people", "id\n1\n2\n")
    flags = pipeline.flags([{"a": value} for value in values])
    assert [n for n, raised in enumerate(flags) if raised] == failing
    assert not any("UNDECIDED" in raised for raised in flags)


@pytest.mark.parametrize(
    ("rule", "passing", "failing"),
    [
        ("metric: nullValues, mustBe: 0", [1], [1, None]),
        ("metric: nullValues, mustBeLessThan: 50, unit: percent", [1, 2, None], [1, None]),
        ("metric: missingValues, arguments: {missingValues: [null, N/A]}, mustBe: 1", ["x", None], [None, "N/A"]),
        ("metric: invalidValues, arguments: {validValues: [x, null]}, mustBe: 0", ["x", None], ["y"]),
        ("metric: invalidValues, arguments: {pattern: '^x'}, mustBe: 0", ["xy"], ["yx"]),
        ("rule: duplicateCount, mustBeLessOrEqualTo: 1", [1, 1], [1, 1, 1]),
        ("metric: rowCount, mustBeBetween: [1, 3]", [1, 2], [1, 2, 3]),
        ("metric: rowCount, mustNotBeBetween: [1, 3]", [1], [1, 2]),
        ("type: sql, query: 'select max({property}) from {object};', mustBeLessThan: 5", [4], [5]),
        ("type: sql, query: 'select count(*) from db.Orders where orders.a < 0', mustBe: 0", [4], [-1]),
    ],
)
def test_a_quality_rule_is_a_gate(converted, rule, passing, failing):
    pipeline = converted(on_property(f"quality: [{{{rule}}}]"))
    assert pipeline.notes == []
    statuses = [pipeline.run([{"a": value} for value in values]).status for values in (passing, failing)]
    assert statuses == ["published", "paused"]


def test_a_warning_is_recorded_and_the_run_goes_on(converted):
    pipeline = converted(on_property("quality: [{id: filled, metric: nullValues, mustBe: 0, severity: warning}]"))
    result = pipeline.run([{"a": None}, {"a": 1}])
    assert (result.status, [(check.name, check.status) for check in result.checks]) == (
        "published",
        [("filled", "failed")],
    )


def test_keys_of_several_columns_use_the_physical_names(converted):
    pipeline = converted(
        HEAD
        + """\
    relationships: [{from: [orders.shop, orders.number], to: [tills.shop, tills.number]}]
    properties:
      - {name: shop, physicalName: s, primaryKey: true}
      - {name: number, primaryKey: true}
"""
    )
    pipeline.table("tills", "shop,number\n1,1\n2,2\n")
    rows = [{"s": 1, "number": 1}, {"s": 1, "number": 2}, {"s": 2, "number": 2}, {"s": 2, "number": 2}]
    assert pipeline.flags(rows) == [[], ["S_NUMBER_REFERENCE"], ["S_NUMBER_UNIQUE"], ["S_NUMBER_UNIQUE"]]


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ("quality: [{type: custom, engine: soda}]", "soda"),
        ("quality: [{type: text, description: Looks right.}]", "prose"),
        ("quality: [{metric: nullValues}]", "no limit"),
        ("quality: [{type: sql, query: select count(*) from other, mustBe: 0}]", "`other`"),
        ("quality: [{type: sql, query: drop table orders, mustBe: 0}]", "one expression"),
        (options("string", "pattern: '(?=a)'"), "look-around"),
        ("requried: true", "Did you mean `required`?"),
        ("properties: [{name: inner, required: true}]", "nested"),
    ],
)
def test_a_rule_without_a_counterpart_is_listed(converted, keys, reason):
    assert reason in converted(on_property(keys)).listed()[6]


def test_an_earlier_version_is_refused(converted):
    with pytest.raises(RowgateError, match=r"rules\.yaml:1: .*Only version 3"):
        converted("apiVersion: v2.2.2\nkind: DataContract\n")
