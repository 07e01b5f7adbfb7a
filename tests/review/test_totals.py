LEDGER = """
    source: in.csv
    totals:
      rows: {of: count(*), control: 3}
      amount: {of: sum(qty), control: CONTROL}
      by_id: {of: sum(qty), by: [id]}
    steps:
      - flag: {NEGATIVE: qty < 0}
      - name: set aside
        quarantine: bad.parquet
      - publish: out.parquet
"""


def start(desk, data, control):
    return desk.start("id,qty\n" + data, LEDGER.replace("CONTROL", str(control)))


def test_quarantined_rows_change_the_totals_until_they_are_dismissed(desk):
    assert start(desk, "1,5\n2,-1\n3,-2\n", 2).gate == "totals after set aside"
    desk.dismiss(2)
    desk.merge("paused")
    desk.dismiss(3)
    source, after = desk.merge().totals
    assert (source.values["amount"], after.values["amount"], after.differences["rows"]) == (2, 5, -2)
    assert "dismissed" in after.reasons["rows"]


def test_corrections_have_a_line_of_their_own(desk):
    start(desk, "1,5\n2,-1\n3,-2\n", 2)
    desk.fix(2, qty="1.50")
    desk.release(3)
    totals = desk.merge().totals
    assert [(stage.stage, stage.values["amount"]) for stage in totals] == [
        ("source", 2),
        ("corrections", 4.5),
        ("set aside", 4.5),
    ]
    assert totals[1].differences == {"amount": 2.5, "by_id": 2.5}


def test_a_correction_cannot_make_the_source_tie(desk):
    assert start(desk, "1,5\n2,-1\n3,2\n", 8).gate == "totals at source"
    desk.fix(2, qty="1")
    assert desk.merge("paused").gate == "totals at source"


def test_an_unreadable_cell_ties_once_it_is_known(desk):
    assert start(desk, "1,5\n2,tbd\n3,2\n", 8).gate == "totals at source"
    desk.fix(2, qty="9")
    assert desk.merge("paused").gate == "totals at source"
    desk.fix(2, qty="1")
    assert [check.observed for check in desk.merge().checks] == [3, 8]


def test_a_dismissed_record_that_could_not_be_read(desk):
    start(desk, "1,5\n2,1,oops\n3,2\n", 7)
    desk.review.dismiss(None, "noise", flag="MALFORMED_RECORD")
    desk.merge()
    assert desk.job.column("id") == [1, 3]
