"""Verdicts, q-values and the report, with a made-up head and in a real browser."""

import dataclasses
import json
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import false_discovery_control
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

import corrkit
from corrkit import Answer, Chart, Column, Interval, Preview
from corrkit.batch import report, summary
from corrkit.plugin import registry
from tests.core.batch.test_runner import rows_of

MARKUP = '</script><!--<img src=x onerror="document.title=1">$script&amp;'
TAKES = {
    "a good": {"late": 10, "p": 0.01},
    "b slight": {"late": 200, "p": 0.02},
    "c dub": {"late": None, "p": 0.9},
    "d #1 100% bad": {"late": 1500, "p": 0.001},
    "e broken": {},
    '=1<img src=x onerror="document.title=1">': {"late": 5, "p": None, "note": MARKUP},
}


class Lateness(corrkit.Head):
    """Its input says how late the last quarter of a minute is."""

    name = "lateness"
    gives_verdict = True
    points = ("place",)
    columns = Column("late", "Late (ms)", 1), Column("p_value", "p-value"), Column("place", "Place")

    video: str | None = None

    def answer(self, job):
        if not (take := json.loads(Path(job.depends_on(job.source)).read_text())):
            raise corrkit.InputError("not a take")
        late, note, previews = take["late"], take.get("note", "As measured."), []
        verdict = "unknown" if late is None else "fail" if late > 125 else "pass"
        timeline = [
            Interval(0, 45, note, "pass", "host"),
            Interval(45, 60, f"{late} ms late", verdict, "host"),
            Interval(0, 30, "silent", "unknown", "guest"),
        ]
        if self.video and verdict == "fail":
            video, audio = map(corrkit.modality, ("video", "audio"))
            for name in ("before #1.mp4", "after.mp4"):
                frames = video.open(self.video).pieces(2, 3)
                video.save(job.folder / name, frames, audio.open(self.video), clip=True)
            previews = [Preview("At 0:45", "before #1.mp4", "after.mp4")]
        values = {"late": late, "p_value": take["p"], "place": [0.25, 0.5], "span": [45, 60]}
        chart = Chart(note, note, [0, 1, 2], [0, np.nan, 2], mark=1)
        review = {"severity": late or 0, "timeline": timeline, "previews": previews}
        return Answer(note, values, charts=[chart], verdict=verdict, **review)


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("takes")
    for name, take in TAKES.items():
        (folder / name).write_text(json.dumps(take))
    return [folder / name for name in TAKES]


@pytest.fixture(scope="module")
def reviewed(takes, video):
    out = takes[0].with_name("out")
    recipe = {"measure": "trace", "head": Lateness(video=str(video))}
    return out, corrkit.run(recipe, takes, out, workers=1)


def chromium(profile):
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync window-size=1400,900"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    for flag in (*flags.split(), f"user-data-dir={profile}"):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as chrome:
        yield chrome


@pytest.fixture
def page(browser, reviewed):
    browser.get((reviewed[0] / "report.html").as_uri())
    yield browser
    assert not browser.get_log("browser")  # no script error, and nothing failed to load


def texts(page, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)"
    return page.execute_script(script, selector)


def initials(page):
    return "".join(Path(name).name[0] for name in texts(page, "td.name"))


def click(page, text):
    page.find_element(By.XPATH, f"//button[contains(., '{text}')]").click()


def test_the_tables_have_verdicts_and_q_values_and_split_only_points(reviewed):
    out, table = reviewed
    rows = sorted(rows_of(out), key=lambda row: list(table["input"]).index(row["input"]))
    assert [row["verdict"] for row in rows] == ["pass", "fail", "unknown", "fail", "", "pass"]
    expected = [0.02, 0.08 / 3, 0.9, 0.004, np.nan, np.nan]
    np.testing.assert_allclose(table["q_value"], expected)
    np.testing.assert_allclose([float(row["q_value"] or "nan") for row in rows], expected)
    assert [rows[0][key] for key in ("place_x", "place_y", "span")] == ["0.25", "0.5", "[45, 60]"]


@given(st.lists(st.tuples(st.sampled_from("ab"), st.floats(1e-12, 1) | st.just(0.05))))
def test_q_values_are_scipys_within_each_recipe(tests):
    rows = summary.with_q_values([{"recipe": recipe, "p_value": p} for recipe, p in tests])
    for recipe in {recipe for recipe, _ in tests}:
        p, q = np.transpose([(r["p_value"], r["q_value"]) for r in rows if r["recipe"] == recipe])
        np.testing.assert_allclose(q, false_discovery_control(p), rtol=1e-10)


def test_check_gives_a_failing_verdict_its_own_status(cli, takes, tmp_path, request):
    request.addfinalizer(registry.installed.cache_clear)
    corrkit.register(Lateness)
    (recipe := tmp_path / "late.toml").write_text('measure = "trace"\nhead = "lateness"')
    good, slight, dub, _, broken, _ = takes

    def run(*arguments):
        return cli("run", recipe, *arguments, "--out", tmp_path, "--workers", 1)

    assert run(good, slight).status == run(good, dub, "--check").status == 0
    checked = run(good, slight, "--check")  # both results are reused
    assert (checked.status, "Verdicts: 1 fail, 1 pass." in checked.out) == (3, True)
    assert run(slight, broken, "--check").status == 1
    assert run(slight, "--json").lines[0]["verdict"] == "fail"
    refused = cli("run", "localize", good, "--out", tmp_path, "--check")
    assert (refused.status, "localize gives no verdict" in refused.err) == (2, True)


def test_the_page_counts_filters_and_sorts_with_the_worst_first(page):
    assert texts(page, "#totals button") == ["6All", "2Fail", "1Error", "1Unknown", "2Pass"]
    headings = [
        "Verdict",
        "Input",
        "Timeline",
        "Late (ms)",
        "p-value",
        "q-value",
        "Place",
        "Answer",
    ]
    assert texts(page, "th") == headings
    assert texts(page, "td.value")[:4] == ["1500.0", "0.001", "0.004", "0.25, 0.5"]
    assert initials(page) == "dbeca="
    for button, order in [
        ("Late (ms)", "=abdec"),
        ("Late (ms)", "dba=ec"),
        ("Worst first", "dbeca="),
        ("Pass", "a="),
        ("Fail", "db"),
    ]:
        click(page, button)
        assert initials(page) == order
    page.find_element(By.ID, "search").send_keys("SLIGHT")
    assert (initials(page), texts(page, "#totals b")) == ("b", ["1", "1", "0", "0", "0"])


def test_a_fault_lies_at_its_time_on_the_strip_and_its_previews_play(page):
    strip, fault = (page.find_element(By.CSS_SELECTOR, s) for s in (".strip", ".strip .fail"))
    assert fault.get_attribute("title") == "host, 0:45 to 1:00: 1500 ms late (fail)"
    assert (fault.rect["x"] - strip.rect["x"], fault.rect["width"]) == pytest.approx(
        (0.75 * strip.rect["width"], 0.25 * strip.rect["width"]), abs=1.5
    )
    click(page, "100% bad")
    before, after = page.find_elements(By.TAG_NAME, "video")
    for video in before, after:
        page.execute_script("arguments[0].loop = true; arguments[0].play()", video)
        WebDriverWait(page, 20, 0.05).until(lambda _, v=video: v.get_property("currentTime") > 0)
        assert video.get_property("duration") == pytest.approx(1, abs=0.1)
    assert before.get_property("paused")


def test_users_text_stays_text(page, takes):
    click(page, "onerror")
    assert texts(page, "td.name")[-1] == str(takes[-1])
    assert texts(page, "td.answer")[-1] == texts(page, "figcaption")[0] == MARKUP
    assert (page.title, page.find_elements(By.TAG_NAME, "img")) == ("corrkit report", [])


def test_what_the_first_release_wrote_shows_beside_new_results(page, takes, tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[2] / "stored/results.zip") as archive:
        archive.extractall(tmp_path)
    corrkit.run({"measure": "trace", "head": Lateness()}, takes[1], tmp_path / "results")
    page.get((tmp_path / "results/report.html").as_uri())
    assert initials(page) == "bp"
    Select(page.find_element(By.ID, "recipe")).select_by_visible_text("compare")
    shown = dict(zip(texts(page, "th"), texts(page, "td"), strict=True))
    assert (shown["Input"], shown["p_value"], shown["q-value"]) == ("pump.csv", "0.02", "0.02")
    assert "Late (ms)" not in shown
    click(page, "pump.csv")
    assert page.find_elements(By.TAG_NAME, "polyline")


def test_of_ten_thousand_rows_one_page_is_built_and_all_are_in_reach(page, tmp_path):
    cells = ({"input": f"{n}", "recipe": "r", "answer": "", "n": n} for n in range(10_000))
    entries = [report.entry("f", each, {"severity": each["n"]}) for each in cells]
    (tmp_path / "report.html").write_bytes(report.page(entries))
    page.get((tmp_path / "report.html").as_uri())
    click(page, "Next")
    assert texts(page, "td.name") == [str(n) for n in range(9899, 9799, -1)]
    click(page, "Input")
    assert texts(page, "td.name") == [str(n) for n in range(100)]
    assert texts(page, "#range") == ["1 to 100 of 10,000"]


def test_a_long_chart_is_thinned_and_keeps_its_extremes():
    y = np.zeros(100_001)
    y[[25_001, 75_003]] = 2, -1
    chart = dataclasses.asdict(Chart("", "", list(range(len(y))), y.tolist()))
    (drawing,) = report.entry("f", {}, {"charts": [chart]})["charts"]
    points = np.reshape(drawing["line"], (-1, 2)).tolist()
    assert len(points) <= 202
    assert [point for point in points if point[1] != 60] == [[75, 0], [225, 90]]


class Mending(Lateness):
    name = "mending"
    mend: bool = False
    scale: int = 1

    def answer(self, job):
        answer = super().answer(job)
        if self.mend:
            (job.folder / "copy.txt").touch()
        values = answer.values | {"late": answer.values["late"] * self.scale}
        sentence = answer.sentence + " The copy is among its results." * self.mend
        return dataclasses.replace(answer, sentence=sentence, values=values)


def test_a_run_that_only_adds_files_counts_each_recording_once(takes, tmp_path):
    def listed(**settings):
        recipe = {"measure": "trace", "head": Mending(**settings)}
        corrkit.run(recipe, [takes[1], takes[4]], tmp_path, workers=1)
        return sorted((row["late"], "copy" in row["answer"]) for row in rows_of(tmp_path))

    assert listed() == [("", False), ("200", False)]
    assert listed(mend=True) == listed() == [("", False), ("200", True)]
    assert listed(scale=2) == [("", False), ("200", True), ("400", False)]
