"""Inputs over HTTP from a server on loopback, and the secrets in their addresses."""

import base64
import http.server
import json
import logging
import socket
import threading
import zipfile
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import corrkit
from corrkit.io import web
from corrkit.io.secrets import redacted_error, shown, unsigned
from corrkit.live import Live

QUERY = "sig=HUSH%2fa%3D%7E+b&sv=1"
CONTENT = bytes(range(256)) * 100


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        own = self.server
        own.requests.append((self.path, self.headers["Range"], self.headers["Authorization"]))
        status, headers = own.faults.pop(0) if own.faults else own.status, dict(own.headers)
        content = own.files.get(self.path.partition("?")[0][1:])
        if self.path.startswith("/moved"):
            status, headers["Location"] = 302, f"/a.bin?{QUERY}"
        if status not in (200, "cut") or content is None:
            content, status = b"", 404 if status == 200 else status
        elif own.ranges and self.headers["Range"]:
            first, last = map(int, self.headers["Range"][6:].split("-"))
            headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
            content, status = content[first : last + 1], 206 if status == 200 else status
        self.send_response(206 if status == "cut" else status)
        for header in (headers | ({"Content-Length": len(content)} if own.sized else {})).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content[:10] if status == "cut" else content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(web, "PAUSES", (0, 0))
    web.WebFileSystem.clear_instance_cache()
    x = rng.normal(size=200)
    table = pd.DataFrame({"time": np.arange(200) / 10, "a": x}).to_csv(index=False).encode()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as own:
        own.files, own.requests, own.faults = {"a.bin": CONTENT, "a.csv": table}, [], []
        own.status, own.ranges, own.sized, own.headers = 200, True, True, {"ETag": '"1"'}
        own.base = f"http://127.0.0.1:{own.server_port}"
        own.signed = lambda name: f"{own.base}/{name}?{QUERY}"
        own.secret = lambda name: own.signed(name).replace("//", "//me:HUSH%40pw@")
        threading.Thread(target=own.serve_forever, args=(0.01,), daemon=True).start()
        yield own
        own.shutdown()


class Size(corrkit.Head):
    """Reads its input, and is careless with the addresses that it is given."""

    name = "size"
    extra: corrkit.FileName | None = None
    fails: bool = False

    def answer(self, job):
        with corrkit.open_source(job.depends_on(job.source)) as file:
            total = sum(file.read())
        if self.fails:
            raise RuntimeError(f"GET /a.bin?{QUERY.upper()} as HUSH@pw, from {job.source!r}")
        job.save(job.x.to_dataset(name="x"))
        corrkit.write_csv(job.folder / "t.csv", [{"file": job.source}], ["file"])
        return corrkit.Answer(f"Read {job.source}.", {"total": total, "files": [self.extra]})


def size(inputs, **settings):
    recipe = {"measure": "trace", "head": Size()}
    return corrkit.run(recipe, inputs, "out", settings=settings, workers=1)


def everything_written():
    files = sorted(Path().rglob("*"))
    return "\n".join(f"{f} {f.read_bytes() if f.is_file() else ''}" for f in files)


@pytest.mark.parametrize(
    ("status", "cause", "tries"),
    [
        (401, "HTTP 401 Unauthorized", 1),
        (403, "HTTP 403 Forbidden; a signed address may have expired", 1),
        (404, "no such file", 1),
        (429, "HTTP 429 Too Many Requests (tried 3 times)", 3),
        (503, "HTTP 503 Service Unavailable (tried 3 times)", 3),
    ],
)
def test_a_refusal_is_named_and_only_a_passing_one_is_tried_again(server, status, cause, tries):
    server.status = status
    (error,) = size(server.secret("a.csv"))["error"]
    assert error.startswith(f"{server.base}/a.csv: ")
    assert cause in error
    assert len(server.requests) == tries
    assert "HUSH" not in everything_written()


def test_a_server_that_is_down_is_named(server):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        (error,) = size(f"http://127.0.0.1:{silent.getsockname()[1]}/a.csv")["error"]
    assert "cannot connect to the server: connection refused" in error


def test_passing_faults_are_waited_out_for_as_long_as_the_server_asks(server, monkeypatch):
    pauses = []

    async def sleep(seconds):
        pauses.append(seconds)

    monkeypatch.setattr(web, "asyncio", type("asyncio", (), {"sleep": sleep}))
    server.faults, server.headers = [429, 200, "cut", 503], {"Retry-After": "7"}
    with corrkit.open_source(server.signed("a.bin")) as file:
        assert file.read() == CONTENT
    assert pauses == [7, 0, 7]


def test_a_query_and_a_login_arrive_as_they_were_written(server):
    server.files["a%20%C3%A9%25.bin"] = CONTENT
    for url in server.secret("a é%.bin"), f"{server.base}/moved":
        with corrkit.open_source(url) as file:
            assert file.read() == CONTENT
    assert {path.partition("?")[2] for path, *_ in server.requests} == {QUERY, ""}
    assert base64.b64decode(server.requests[0][2].split()[1]) == b"me:HUSH@pw"


@pytest.mark.parametrize("sized", [True, False])
def test_a_server_with_no_ranges_is_read_once(server, sized):
    server.ranges, server.sized = False, sized
    for start in (20_000, 5):
        with corrkit.open_source(server.signed("a.bin")) as file:
            file.seek(start)
            assert file.read(9) == CONTENT[start : start + 9]
    assert [span for _, span, _ in server.requests].count(None) == 1


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("validator", ["ETag", "Last-Modified", "Server"])
def test_a_result_is_kept_until_the_file_changes_however_it_is_signed(server, validator, ranges):
    server.ranges, server.headers = ranges, {validator: "1"}
    first = size(server.signed("a.csv"))
    written = Path(first["output"][0], "summary.json").stat().st_mtime_ns
    assert size(server.signed("a.csv").replace("HUSH", "ANEW")).equals(first)
    assert Path(first["output"][0], "summary.json").stat().st_mtime_ns == written
    server.files["a.csv"] = server.files["a.csv"].replace(b"time,a", b"time,b")
    server.headers = {validator: "2"}
    assert size(server.signed("a.csv"))["total"][0] == first["total"][0] + 1


def test_a_video_gives_the_same_answer_and_a_fault_in_its_middle_is_named(
    server, video, capfd, monkeypatch
):
    server.files["a.mp4"], server.ranges = video.read_bytes(), False
    table = corrkit.run("localize", [video, server.secret("a.mp4")], "out", workers=1)
    assert table["answer"][0] == table["answer"][1]
    server.ranges = True
    monkeypatch.setattr(web._WebFile, "DEFAULT_BLOCK_SIZE", 20_000)
    for good in range(1, 36, 3):
        server.faults, server.status = [200] * good, 403
        assert "HTTP 403" in corrkit.run("localize", server.secret("a.mp4"), f"{good}")["error"][0]
    assert "HUSH" not in everything_written()
    assert capfd.readouterr() == ("", "")


def test_no_secret_is_returned_stored_or_logged(server, caplog):
    caplog.set_level(logging.DEBUG)
    url = server.secret("a.csv")
    swept = {"sweep.head.extra": [url, f"{url}&id=2"], "y.source": url}
    tables = size([url, f"{url}&id=2"], **swept), size(url, **{"head.fails": True})
    assert tables[0]["error"].isna().all()
    assert tables[0]["output"].nunique() == 4
    assert tables[0]["position"].tolist() == [1, 1, 2, 2]
    assert tables[0]["recipe"][1] == f"recipe[head.extra={server.base}/a.csv #2]"
    assert "RuntimeError: GET /a.bin?" in tables[1]["error"][0]
    assert "Traceback" in caplog.text
    assert size(f"simplecache::{url}")["total"][0] == tables[0]["total"][0]
    assert "HUSH" not in everything_written() + caplog.text + str([t.to_dict() for t in tables])


@pytest.mark.parametrize(
    "call",
    [
        "compare URL URL --out out --json --workers 1",
        "compare URL URL --out out --dry-run --json",
        "localize URL --out out --dry-run",
        "localize URL --out out --workers URL",
        "localize URL --out out --recipe URL",
        "localize URL --out out --set window=URL",
        "localize URL --out out --set search.seed=URL",
        "localize URL --out out --set URL",
        "localize a.mp4 --out nosuchURL",
        "localize a.mp4 --out URL",
        "recipe enhance --set head.reference=URL",
        "recipe localize --json --set y.source=URL",
        "live URL URL",
        "live - --calibration URL",
        "URL",
    ],
)
def test_no_command_prints_a_secret(server, cli, call):
    outcome = cli(*call.replace("URL", server.secret("a.csv")).split())
    assert outcome.status in (0, 1, 2)
    assert outcome.out or outcome.err
    assert "HUSH" not in outcome.out + outcome.err + everything_written()


def test_a_secret_in_an_old_summary_does_not_spread_to_the_tables(server):
    Path("out/old").mkdir(parents=True)
    old = {"input": "a", "recipe": "sync", "error": f"503, url='{server.signed('a.mp4')}'"}
    Path("out/old/summary.json").write_text(json.dumps(old | {"corrkit": {"files": []}}))
    size("gone.csv")
    for name in ("summary.csv", "report.html"):
        assert f"503, url='{server.base}/a.mp4'" in Path("out", name).read_text("utf-8")


def test_a_live_runs_saved_state_holds_no_secret(server):
    recipe = {"measure": "hsic", "window": 10, "y.source": server.secret("a.csv")}
    live = Live(recipe, (10, 10))
    live.push(np.sin(np.arange(30)), np.cos(np.arange(30)))
    live.save("state.npz")
    assert "HUSH".encode("utf-32-le") not in zipfile.ZipFile("state.npz").read("corrkit.npy")
    assert Live.restore("state.npz").recipe.y.source == f"{server.base}/a.csv"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("HTTPS://token@host/a.mp4#access_token=x", "HTTPS://host/a.mp4"),
        ("https://[::1]:80/a@b.mp4?to=c@d", "https://[::1]:80/a@b.mp4"),
        ("https://host:80/a@b.mp4", "https://host:80/a@b.mp4"),
        ("s3://key:ab/c+d@bucket/what?.mp4", "s3://bucket/what?.mp4"),
        ("az://box/a.mp4?sv=1&sig=x", "az://box/a.mp4"),
        (
            "zip://a.mp4::cached::https://u:p@host/b.zip?x",
            "zip://a.mp4::cached::https://host/b.zip",
        ),
        ("https://host/v/eyJhbGciOiJI.eyJzdWIiOiIx.SflKxwRJSMeK/a.mp4", "https://host/v/***/a.mp4"),
        ("https://host/exp=17~hmac=9f86d081884c7d65/a.mp4", "https://host/exp=17~hmac=***/a.mp4"),
        ("https://host/a.mp4;jsessionid=1A530637289A03B07199", "https://host/a.mp4;jsessionid=***"),
        ("https://host/s/Xk3TqP9vLm2RzW8bNc4Y/a.mp4", "https://host/s/***/a.mp4"),
        (f"https://host/{'9f86d081' * 4}/65a1/a.mp4", "https://host/***/65a1/a.mp4"),
        ("takes/why?#1@home=2.mp4", "takes/why?#1@home=2.mp4"),
    ],
)
def test_a_url_loses_its_secrets_and_nothing_else(url, expected):
    assert shown(url) == expected


@pytest.mark.parametrize(
    "path",
    [
        "Sub01Ses02Task03Run04/a.mp4",
        "S2A_MSIL2A_20200101T103421_N0213_R108/a.nc",
        "HadGEM3-GC31-LL_ssp585_r1i1p1f3/tas.nc",
        "InterviewWithMrsMcDonald2024/a.mp4",
        "123e4567-e89b-12d3-a456-426614174000/a.mp4",
        f"raw/{'9f86d081' * 5}/a.csv",
        "auth/recording_2024_01_01_take3.mp4",
        "Xk3TqP9vLm2RzW8bNc4Y.mp4",
    ],
)
def test_an_ordinary_name_is_no_token(path):
    assert shown(f"https://host/{path}") == f"https://host/{path}"


def test_a_token_in_the_path_is_sent_and_not_written_down(server):
    token = "HUSHq9Zk3TxP7vLm2RzW8bNc"
    server.files[f"{token}/a.csv"] = server.files["a.csv"]
    table = size([f"{server.base}/{token}/{name}" for name in ("a.csv", "gone.csv")])
    assert table["total"][0] == sum(server.files["a.csv"])
    assert "HUSH" not in everything_written() + str(table.to_dict())


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_zarr_store_is_read_through_a_signed_address(server, cli, rng, tmp_path_factory, version):
    store, values = tmp_path_factory.mktemp("served") / "a.zarr", rng.normal(size=100)
    data = xr.Dataset({"a": ("time", values)}, {"time": np.arange(100) / 10})
    for listed in (False, True):
        data.to_zarr(store, mode="w", zarr_format=version, consolidated=listed)
        files = (file for file in store.rglob("*") if file.is_file())
        server.files |= {f.relative_to(store.parent).as_posix(): f.read_bytes() for f in files}
        outcome = cli("inspect", server.secret("a.zarr"), "--out", "out")
        assert (
            outcome.status == 0 if listed else "consolidate_metadata" in outcome.out + outcome.err
        )
    signal = corrkit.modality("zarr").open(server.secret("a.zarr"))
    np.testing.assert_allclose(signal.read(0, 10).to_numpy().ravel(), values, 1e-6)
    assert all(path.endswith(f"?{QUERY}") for path, *_ in server.requests)
    assert "HUSH" not in everything_written()


@given(st.text("ab1 /?#@:%&='\"\\é", max_size=8), st.sampled_from(["https", "ftp", "s3"]))
def test_a_secret_of_any_characters_is_hidden_in_any_quoting(tail, scheme):
    secret = f"HUSHED{tail}"
    for url in (
        f"{scheme}://me:{quote(secret, safe='')}@host/a.mp4",
        f"{scheme}://host/a.mp4?key={secret}",
    ):
        assert shown(url) == f"{scheme}://host/a.mp4"
        assert "HUSH" not in redacted_error(f"{url} {url!r} {json.dumps(url)} {secret}", [url])


def test_only_a_signature_is_no_part_of_what_a_url_stands_for():
    signed = "https://host/a?versionId={}&X-Amz-Date={}&X-Amz-Signature={}".format
    assert unsigned(signed(1, 2, 3)) == unsigned(signed(1, 4, 5)) != unsigned(signed(2, 2, 3))
    assert unsigned("https://host/a?sig=1") != unsigned("https://host/a?sig=2")
