import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import rowgate
from rowgate.stream.http import BODY_BYTES


def test_an_object_an_array_ndjson_and_gzip(device):
    device.pipeline(seconds=600)
    device.start()
    bodies = [
        json.dumps({"id": "a", "note": "two\nlines"}, indent=2).encode(),
        json.dumps([{"id": "b"}, 7, {"id": "c"}], indent=2).encode(),
        b'\xef\xbb\xbf{"id": "d"}\r\n{broken\r\n{"id": "e"}',
        b"",
    ]
    assert [device.post(body).status for body in bodies] == [200] * 4
    assert device.post(gzip.compress(b'{"id": "f"}'), Content_Encoding="gzip").status == 200
    assert device.post(gzip.compress(b'{"id": "g"}')[:-5], Content_Encoding="gzip").status == 400
    assert device.stop().read == 8
    assert device.ids() == ["a", "b", None, "c", "d", None, "e", "f"]
    assert device.job.column("note", "out")[0] == "two\nlines"


def test_a_retry_with_the_same_key_adds_nothing_even_after_a_restart(device):
    device.pipeline()
    device.start()
    with ThreadPoolExecutor(8) as clients:
        answers = list(clients.map(lambda _: device.post({"id": "a"}, Idempotency_Key="k").text, range(8)))
    assert sorted(json.loads(answer)["status"] for answer in answers) == ["accepted", *["repeated"] * 7]
    device.stop()
    device.start()
    assert device.post({"id": "a"}, Idempotency_Key="k").status == 200
    assert device.post({"id": "b"}, Idempotency_Key="k").status == 422
    device.stop()
    assert device.ids() == ["a"]


def test_a_large_body_is_refused_however_it_comes(device):
    device.pipeline()
    device.start()
    large = b"\n" * (BODY_BYTES + 1)
    assert device.post(large).status == 413
    assert device.request("POST", "/", iter([large])).status == 413
    assert device.post(gzip.compress(large, 1), Content_Encoding="gzip").status == 413
    assert device.post({"id": "a"}).status == 200


def test_a_full_spool_pushes_back_and_drains_in_order(device):
    device.pipeline(rows=2)
    blocker = device.job.file("out", "in the way")
    device.start(spool_size="10kB")
    taken = []
    while (answer := device.post({"id": str(len(taken))})).status == 200:
        taken.append(str(len(taken)))
    assert (answer.status, answer.headers["Retry-After"]) == (503, "5")
    assert device.request("GET", "/health").status == 503
    blocker.unlink()
    device.wait_until(lambda: device.request("GET", "/health").status == 200)
    device.stop()
    assert device.ids() == taken != []


def test_metrics(device):
    device.pipeline("  - flag: {BIG: n > 1}\n", rows=3, seconds=600)
    device.start()
    device.post([{"n": n} for n in range(4)])
    device.wait_until(lambda: 'rowgate_spool_records{pipeline="case"} 1\n' in device.request("GET", "/metrics").text)
    lines = device.request("GET", "/metrics").text.splitlines()
    values = {name: float(value) for name, value in (line.split(" ") for line in lines if line[0] != "#")}
    assert values['rowgate_records_total{pipeline="case"}'] == 3
    assert values['rowgate_flags_total{pipeline="case",rule="BIG"}'] == 1
    assert values['rowgate_lag_seconds{pipeline="case"}'] > 0


def test_a_token_guards_all_but_health(device):
    device.pipeline()
    with pytest.raises(rowgate.RowgateError, match="ROWGATE_TOKEN"):
        device.job.load().stream(f"http://0.0.0.0:{device.port}")
    device.start(token="sesame")
    assert device.post({"id": "a"}).status == device.post({"id": "a"}, Authorization="Bearer no").status == 401
    assert (device.request("GET", "/metrics").status, device.request("GET", "/health").status) == (401, 200)
    assert device.post({"id": "b"}, Authorization="Bearer sesame").status == 200
    device.stop()
    assert device.ids() == ["b"]


def test_a_web_page_cannot_post_without_a_token(device):
    device.pipeline()
    device.start()
    assert device.post({"id": "a"}, Origin="https://example.com").status == 403
