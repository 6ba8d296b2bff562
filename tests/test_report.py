"""The report, in a real browser, and the CSV."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import draw_shapes, edgenas, require
from playwright.sync_api import expect, sync_playwright

from edgenas import Budgets, DeviceChoice, Request, UserError, export, search, write_report
from edgenas.report.cards import RunCard
from edgenas.runs.folder import RunFolder

HOSTILE = ['<img src=x onerror="document.title=1">', "</script>{{ 7*7 }}&amp;", '=1+1,"猫"']
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@pytest.fixture(scope="module")
def browser():
    require(CHROMIUM, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens a file, and fails the test if the page logs anything or asks for anything else."""
    page, complaints = browser.new_page(offline=True), []
    page.on("console", complaints.append)
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: request.is_navigation_request() or complaints.append(request.url))

    def visit(path):
        page.goto(Path(path).resolve().as_uri())
        return page

    yield visit
    page.close()
    assert not complaints


def made_up_run(released_run, name, labels=("cross", "disc", "square"), source="shapes"):
    """The released network four times over, with figures that are easy to check."""
    folder = RunFolder(shutil.copytree(released_run, Path(name)))
    run = folder.read()
    (real,) = run.front
    first, second, *_ = labels
    confusion = {label: {label: 10} for label in labels} | {first: {first: 7, second: 3}}
    data = real.data.model_copy(update={"labels": list(labels), "source": source, "test_images": 100})

    def model(model_id, latency_ms, accuracy_pct):
        figures = {
            "latency_ms": latency_ms,
            "table_latency_ms": 1.1 * latency_ms,
            "accuracy_pct": accuracy_pct,
        }
        made = real.model_copy(update={"id": model_id, "data": data, "confusion": confusion, **figures})
        folder.write_network(made, folder.read_network(real))
        return made

    models = {
        "front": [model("m1", 0.5, 80), model("m2", 1, 90)],
        "over_budget": [model("m3", 4, 95)],
        "stock": [model("mobilenet-v2-96", 8, 90)],
    }
    folder.write(run.model_copy(update=models | {"budgets": Budgets.parse("2ms", "20MB", "75")}))
    return folder.path


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def mark(page, key):
    return page.locator(f'#pareto a[href="#{key}"] .halo').filter(visible=True)


def rows_of(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def test_points_and_budgets_stand_where_their_figures_say(released_run, visit):
    page = visit(write_report([made_up_run(released_run, "run")]).html)
    ids = ("m1", "m2", "m3", "mobilenet-v2-96")
    (x1, y1), (x2, y2), (x3, y3), (x4, y4) = (centre(mark(page, f"run0-{each}")) for each in ids)
    doubling, per_point = x2 - x1, (y2 - y1) / 10
    assert doubling > 50 and per_point < -5
    assert [x3, x4, y3, y4] == pytest.approx(
        [x2 + 2 * doubling, x2 + 3 * doubling, y2 + 5 * per_point, y2], abs=1
    )
    latency, accuracy = map(centre, page.locator('[data-cost="Latency"] .budget path').all())
    assert (latency[0], accuracy[1]) == pytest.approx((x2 + doubling, y1 - 5 * per_point), abs=1)
    ticks = page.locator('[data-cost="Latency"] .tick')
    assert centre(ticks.get_by_text("1", exact=True))[0] == pytest.approx(x2, abs=1)
    assert centre(ticks.get_by_text("90", exact=True))[1] == pytest.approx(y2, abs=2)
    expect(page.locator("#predictions")).to_contain_text("missed these 4 models by 10.0%")


def test_the_plot_answers_the_pointer_and_the_keyboard(released_run, visit):
    page = visit(write_report([made_up_run(released_run, "run")]).html)
    expect(page.locator("article:visible")).to_have_id("run0-m1")
    page.mouse.move(*centre(mark(page, "run0-m2")))
    expect(page.get_by_role("tooltip")).to_contain_text("90.0% measured 1.00 ms measured")
    page.mouse.click(*centre(mark(page, "run0-m2")))
    card = page.locator("article:visible")
    expect(card).to_have_id("run0-m2")
    expect(card).to_contain_text("on 100 images; 82.6 to 94.5 at 95%")
    expect(card.locator(".confusion tbody tr").first.locator("td")).to_have_text(["7", "3", "0", "70%"])

    page.get_by_label("stock", exact=True).uncheck()
    expect(mark(page, "run0-mobilenet-v2-96")).to_have_count(0)
    page.get_by_label("Memory", exact=True).check()
    expect(page.locator("#pareto .scatter:visible")).to_contain_text("budget: 20 MB")
    page.locator('[data-cost="Memory"] a[href="#run0-m3"]').press("Enter")
    expect(card).to_have_id("run0-m3")


def test_a_released_run_gets_a_report_whose_blocks_add_up_and_whose_code_runs(released_run, visit, tmp_path):
    page = visit(edgenas("report", released_run, "--json").json["html"])
    expect(page.locator("article")).to_contain_text("This run did not store one.")
    rows = [row.locator("th, td").all_inner_texts() for row in page.locator(".blocks tbody tr").all()]
    assert [row[0] for row in rows] == ["stem", "block1", "block2", "head", "classifier", "overhead"]
    assert rows[2][1] == "16>8 k5 s1 hard_swish se8 residual"
    (model,) = RunFolder(released_run).read().front
    assert sum(float(row[4]) for row in rows) == pytest.approx(model.table_latency_ms, abs=3e-4)

    export(released_run)
    shutil.copy(draw_shapes(tmp_path / "val", 10, seed=1) / "disc" / "1-0.png", "photo.jpg")
    code = page.locator("pre.python").inner_text()
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "disc\n"


@pytest.mark.parametrize("more", [0, 197], ids=["table", "heat map"])
def test_names_stay_text(released_run, visit, more):
    labels = [*HOSTILE, *map(str, range(more))]
    run = made_up_run(released_run, "=<b>'\"run", labels, source="@<i>photos")
    files = write_report([run])
    page = visit(files.html)
    assert page.title() == f"edgenas: {run}"
    expect(page.locator("img, h1 b, #sources i")).to_have_count(0)
    shown = page.locator("article:visible .confusion").text_content()
    assert all(label in shown for label in labels)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    compile(page.locator("pre.python").first.inner_text(), "snippet", "exec")

    rows = rows_of(files.csv)
    assert [(row["id"], float(row["latency_ms"]), row["latency_source"]) for row in rows] == [
        ("m1", 0.5, "measured"),
        ("m2", 1, "measured"),
    ]
    assert (rows[0]["run"], rows[0]["data"]) == (f"'{run}", "'@<i>photos")
    assert json.loads(rows[0]["labels"]) == labels


def test_comparison_keeps_predicted_accuracy_off_the_measured_axis(released_run, visit):
    edgenas("search", "--device", "jetson", "--evaluations", 64, "--out", "guess")
    alone = visit("guess/report.html")
    expect(alone.locator("header")).to_contain_text("Nothing was measured on this device")
    assert "measured" not in alone.locator("table.models").inner_text()

    files = write_report([made_up_run(released_run, "one"), made_up_run(released_run, "two"), Path("guess")])
    page = visit("comparison.html")
    measured, predicted = page.locator("#pareto .scatter:visible").all()
    expect(measured.locator("a")).to_have_count(8)
    expect(predicted).to_contain_text("Latency in ms, estimated")
    expect(predicted.locator("a:not(.run2)")).to_have_count(0)
    expect(page.locator("header")).to_contain_text("different devices")
    assert {row["run"] for row in rows_of(files.csv)} == {"one", "two", "guess"}


def test_a_search_that_meets_no_budget_still_has_its_report(monkeypatch):
    monkeypatch.setattr("edgenas.runs.conduct.divide_by_budget", lambda models, _: ([], list(models)))
    with pytest.raises(UserError, match="No model met"):
        search(DeviceChoice("jetson"), Request(evaluations=16, out=Path("run")))
    assert "over budget" in Path("run/report.html").read_text()


def test_an_int8_model_is_priced_from_the_int8_table(released_run):
    folder = RunFolder(made_up_run(released_run, "run"))
    run, table = folder.read(), folder.read_table()
    table.model_copy(update={"overhead_ms": table.overhead_ms + 1}).save(folder.table_path(int8=True))
    run.front[0].precision = "int8"
    folder.write(
        run.model_copy(update={"int8_table": run.table.model_copy(update={"origin": "int8 timings"})})
    )
    int8, fp32, *_ = RunCard.open(0, folder.path).models
    assert int8.blocks[-1].latency_ms == pytest.approx(fp32.blocks[-1].latency_ms + 1)
    files = write_report([folder.path])
    assert "Its evidence: int8 timings." in files.html.read_text()
    assert [row["precision"] for row in rows_of(files.csv)] == ["int8", "fp32"]


def test_a_run_without_its_weights_is_still_reported(released_run):
    shutil.rmtree(released_run / "networks")
    assert "block1: 16&gt;8" in write_report([released_run]).html.read_text()


@pytest.mark.parametrize("name", ["mine.html", "mine.csv"])
def test_out_replaces_only_a_report(released_run, name):
    for _ in range(2):
        write_report([released_run], Path("mine.html"))
    Path(name).write_text("precious")
    with pytest.raises(UserError, match=f"{name} exists"):
        write_report([released_run], Path("mine.html"))
    assert Path(name).read_text() == "precious"
