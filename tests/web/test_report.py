import pytest

CARD = "4111111111111112"


def report(job, *options):
    job.cli("report", "p.yaml", *options, "-o", "report.html")
    return (job.folder / "report.html").read_text()


def test_it_has_the_run_its_charts_and_nothing_to_click(app, job, paused, published):
    page = report(job)
    assert published.run in page and "The budget is 50" in page and page.count('<figure class="chart">') == 3
    assert not any(tag in page for tag in ("<script", "<form", "<link", "src=")) and app.log()[-1][0] == "export"
    assert "took its place" in report(job, paused.run)


def test_it_has_only_the_columns_that_a_rule_is_about(job, paused):
    assert "<bdi>-2</bdi>" in report(job) and "03000" not in report(job)
    assert "<bdi>" not in report(job, "--no-rows")


@pytest.mark.parametrize(
    ("step", "shown"),
    [
        ("derive: {CARD: 'right(card, 4)'}", False),
        ("sql: select * exclude (card) from data", False),
        ("sql: select * replace (md5(card) as card) from data", False),
        ("sql: select id, anomaly_flags from data", False),
        ("group: {by: [id], values: {n: count(*)}}", False),
        ("sql: select card, anomaly_flags from data", True),
        ("sql: select *, md5(id::text) as key from data", True),
    ],
)
def test_it_does_not_undo_masking(job, step, shown):
    job.file("in.csv", f"id,card\n1,{CARD}\n2,{CARD},torn\n")
    job.pipeline(f"source: in.csv\ncolumns: {{card: {{format: card}}}}\nsteps:\n  - {step}\n")
    job.run()
    assert report(job).count(CARD) == shown


def test_a_failing_group_has_its_keys_and_figures(job):
    job.file("in.csv", "book,journal,debit,memo\nA,J1,5.25,private\nA,J2,0,private\n")
    job.pipeline("source: in.csv\nsteps: [{check: {ties: {expect: sum(debit) = 0, by: [book, journal]}}}]\n")
    job.run()
    assert '<td><bdi>A</bdi></td><td><bdi>J1</bdi></td><td class="offending"><bdi>5.25</bdi></td></tr>' in report(job)


def test_it_is_still_written_when_the_input_has_gone(job, published):
    (job.folder / "in.csv").unlink()
    assert "no failing rows" in job.json("report", "p.yaml", "-o", "report.html")["notes"][0]
    assert "NEGATIVE" in (job.folder / "report.html").read_text()


def test_a_run_that_ended_in_an_error_has_one_too(job):
    job.pipeline("source: missing.csv\n")
    assert "no runs" in job.cli("report", "p.yaml", "-o", "report.html", exit=2).output
    job.error()
    job.load().report("report.html")
    assert "could not be completed" in (job.folder / "report.html").read_text()


def test_it_overwrites_no_data(job, paused):
    assert ".html" in job.cli("report", "p.yaml", "-o", "in.csv", exit=2).output
    assert "Choose another file" in job.cli("report", "p.yaml", "-o", ".rowgate/r.html", exit=2).output
