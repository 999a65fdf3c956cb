"""The report in a real browser."""

import random
import re
from urllib.parse import parse_qsl, urlsplit

import pytest
from builder import LOADER, Loop, TraceBuilder, random_trace, training_trace
from playwright.sync_api import expect
from support import GPU_FIXTURES, ROOT

import torchwhy
from torchwhy.api.report import report
from torchwhy.results.report import excerpt

GEMM = "void cutlass::Kernel2<cutlass_80_tensorop_bf16_s16816gemm_128x64_32x6_tn_align8>(Params)"
HOSTILE = "</script><img src=x onerror=alert(1)>{{7*7}}\"'`"
CANVAS, SEARCH, PANEL = "#timeline canvas", "#timeline input", "#timeline .selection"
SHAPES = {"Input Dims": [[64, 128], [128, 32]], "Input type": ["float", "float"]}


def written(source, folder, **options):
    return report(source, **options).save(folder / "page.html")


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Four steps of 1000 us: 600 of loading, then one product whose kernel runs from 700 to 900."""
    folder, trace = tmp_path_factory.mktemp("job"), TraceBuilder(gpu="NVIDIA H100 80GB HBM3")
    for step in range(4):
        at = 1000 * step
        trace.step(step, at, at + 1000).label(LOADER, at, at + 600).frame("train.py(7): main", at, at + 1000)
        trace.frame("nn.Module: Linear_0", at + 610, at + 690).label("forward", at + 620, at + 680)
        trace.op("aten::mm", at + 630, at + 670, **SHAPES).op("aten::view", at + 691, at + 692)
        trace.op("aten::view", at + 693, at + 694).call("cudaLaunchKernel", at + 650, at + 660, correlation=step + 1)
        resources = {"grid": [4, 2, 1], "block": [256, 1, 1], "registers per thread": 96, "shared memory": 49152}
        trace.kernel(at + 700, at + 900, GEMM, correlation=step + 1, **resources)
    return written(trace.write(folder), folder)


def after(page, action):
    """The state in the address, once an action has changed it."""
    before = page.evaluate("location.href")
    action()
    page.wait_for_function("before => location.href !== before", arg=before)
    state = dict(parse_qsl(urlsplit(page.evaluate("location.href")).fragment))
    return {key: int(value) if value.isdigit() else value for key, value in state.items()}


def span(state):
    return state["to"] - state["from"]


def point(page, share, lane):
    """Where a share of the time in view lies, in the first row of a lane."""
    page.locator(CANVAS).scroll_into_view_if_needed()
    canvas, title = page.locator(CANVAS).bounding_box(), page.locator(".titles button", has_text=lane).bounding_box()
    return canvas["x"] + share * canvas["width"], title["y"] + 12


def color_at(page, x, y):
    script = """([x, y]) => new Promise((done) => requestAnimationFrame(() => {
        const canvas = document.querySelector("canvas"), box = canvas.getBoundingClientRect();
        const copy = new OffscreenCanvas(1, 1).getContext("2d");
        copy.drawImage(canvas, Math.round(box.x - x), Math.round(box.y - y));
        const pixel = copy.getImageData(0, 0, 1, 1).data;
        done("#" + [...pixel.slice(0, 3)].map((part) => part.toString(16).padStart(2, "0")).join(""));
    }))"""
    return page.evaluate(script, [x, y])


def column(page, position):
    return page.locator(f"#tables tbody td:nth-child({position})").all_inner_texts()


def test_the_first_screen_holds_the_answer(job, visit):
    page = visit(job)
    expect(page.locator("h1")).to_have_text("Input-bound: the GPU waits for data 60% of the time.")
    expect(page.locator("#ledger tr").first).to_contain_text(re.compile(r"input\s*600 µs\s*60%"))
    expect(page.locator(".finding").first).to_contain_text(re.compile(r"saves .* per step.*train\.py:7", re.DOTALL))
    expect(page.locator(".steps button")).to_have_count(4)
    for part in ("#ledger", "#steps", ".finding >> nth=0"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)


def test_zoom_and_pan_by_keys_wheel_and_drag(job, visit):
    page = visit(job)
    x, y = point(page, 0.25, "Steps")
    near = after(page, lambda: page.keyboard.press("w"))
    assert span(near) < 4_000_000
    right = after(page, lambda: page.keyboard.press("d"))
    assert right["from"] > near["from"] and span(right) == pytest.approx(span(near), abs=1)
    assert after(page, lambda: page.keyboard.press("a"))["from"] == pytest.approx(near["from"], abs=1)
    assert after(page, lambda: [page.keyboard.press("s") for _ in range(2)]) == {}

    page.mouse.move(x, y)
    wheeled = after(page, lambda: page.mouse.wheel(0, -150))
    assert wheeled["from"] + span(wheeled) / 4 == pytest.approx(1_000_000, rel=0.01)  # what was pointed at stays
    swiped = after(page, lambda: page.mouse.wheel(80, 0))
    assert swiped["from"] > wheeled["from"]
    dragged = after(page, lambda: (page.mouse.down(), page.mouse.move(x + 80, y, steps=3), page.mouse.up()))
    assert dragged == pytest.approx(wheeled, abs=2)


def test_a_kernel_shows_its_chain_shapes_resources_and_meaning(job, visit):
    page = visit(job)
    page.mouse.click(*point(page, 1800 / 4000, "GPU stream 7"))
    assert [" ".join(link.split()) for link in page.locator(".chain li").all_inner_texts()] == [
        "Source train.py(7): main",
        "Module Linear_0",
        "Annotation forward",
        "Operator aten::mm",
        "Launch call cudaLaunchKernel",
        "Kernel cutlass_80_tensorop_bf16_s16816gemm_128x64_32x6_tn_align8",
    ]
    facts = dict(zip(*(page.locator(f"{PANEL} {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True))
    assert facts["Duration"] == "200 µs" and facts["Queued for"] == "40.0 µs" and facts["Starts at"] == "1.700 ms"
    assert facts["Input shapes"] == "float[64, 128], float[128, 32]" and facts["Registers"] == "96 per thread"
    assert facts["Grid"].startswith("4") and facts["Data type"] == "bfloat16"
    page.keyboard.press("ArrowRight")
    expect(page.locator(PANEL)).to_contain_text("2.700 ms")
    page.locator(".chain button", has_text="aten::mm").click()
    expect(page.locator(PANEL)).to_contain_text(re.compile(r"Self time\s*30\.0 µs\s*GPU time\s*200 µs"))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_an_idle_gap_has_the_colour_and_the_name_of_its_cause(job, visit, scheme):
    page = visit(job)
    page.emulate_media(color_scheme=scheme)
    x, y = point(page, 1550 / 4000, "GPU time")
    assert color_at(page, x, y - 5) == page.evaluate("getComputedStyle(document.body).getPropertyValue('--input')")
    page.mouse.click(x, y)
    expect(page.locator(PANEL)).to_contain_text(re.compile(r"idle: input\s*Waiting for the next batch"))


def test_search_steps_through_its_matches_and_a_link_keeps_the_view(job, visit):
    page = visit(job)
    page.fill(SEARCH, "no such name")
    expect(page.locator("#timeline output")).to_have_text("0 matches")
    after(page, lambda: page.fill(SEARCH, "S16816GEMM"))
    expect(page.locator("#timeline output")).to_have_text("4 matches")
    page.press(SEARCH, "Enter")
    page.press(SEARCH, "Enter")
    page.wait_for_function("() => location.hash.includes('from=1500000&to=2100000')")

    again = visit(job, "#" + urlsplit(page.evaluate("location.href")).fragment)
    expect(again.locator("#timeline output")).to_have_text("2 of 4 matches")
    expect(again.locator(".in-view")).to_have_text("600 µs in view")
    expect(again.locator(PANEL)).to_contain_text("1.700 ms")
    expect(visit(job, "#from=x&to=-4&select=99999&finding=77").locator(".in-view")).to_have_text("4.00 ms in view")


def test_show_me_goes_to_the_evidence(tmp_path, visit):
    def step(job):
        job.run("aten::mm", work=3000)
        job.line(9, "batch = next(loader)")
        with job.within(LOADER, "user_annotation"):
            job.wait(9000 if job.number == 20 else 5000)
        job.line(10, "model(batch)")

    page = visit(written(Loop().repeat(step, 40).save(tmp_path), tmp_path))
    state = after(page, page.get_by_role("button", name="Show me").first.click)
    assert state["finding"] == 1 and state["from"] < 20 * 5012 * 1000 < state["to"] and span(state) < 100e6
    expect(page.locator(CANVAS)).to_be_in_viewport()
    expect(page.locator(PANEL)).to_contain_text(re.compile(r"batch = next\(loader\).*9\.00 ms", re.DOTALL))
    assert "finding" not in after(page, page.get_by_role("button", name="Clear").first.click)


def test_the_critical_path_leaves_out_what_nothing_waits_for(tmp_path, visit):
    trace = TraceBuilder(gpu="GPU").op("aten::mm", 0, 10, kernel=(10, 1000, "slow"))
    trace.launch(20, 30, (30, 500, "hidden"), stream=9)
    page = visit(written(trace.write(tmp_path), tmp_path))
    spots = [point(page, 0.3, f"GPU stream {stream}") for stream in (7, 9)]
    assert color_at(page, *spots[0]) == (plain := color_at(page, *spots[1]))
    assert after(page, page.get_by_role("button", name="Critical path").first.click) == {"path": 1}
    assert [color_at(page, *point(page, 0.3, f"GPU stream {n}")) == plain for n in (7, 9)] == [True, False]


def test_tables_sort_filter_and_lead_to_the_timeline(job, visit):
    page = visit(job)
    assert column(page, 1)[0] == "aten::mm"
    page.get_by_role("button", name="Calls").click()
    assert (column(page, 1)[0], column(page, 2)[0]) == ("aten::view", "8")
    page.get_by_role("button", name="Calls").click()
    assert column(page, 1)[-1] == "aten::view"
    page.fill("#tables input", "ATEN::M")
    assert page.locator("#tables td").all_inner_texts()[:5] == ["aten::mm", "4", "120 µs", "3%", "160 µs"]
    page.fill("#tables input", "")
    page.get_by_role("button", name="Modules").last.click()
    page.locator("#tables td button", has_text="Linear_0").click()
    expect(page.locator("#timeline output")).to_have_text("1 of 4 matches")


def test_flame_graph_and_roofline(job, visit):
    page = visit(job)
    page.get_by_role("button", name="By source, CPU time").click()
    page.locator(".flame button", has_text="train.py(7)").hover()
    expect(page.locator("#flames output")).to_contain_text("total 4.00 ms (100%)")
    assert "aten::mm float[64, 128], float[128, 32]: 800 µs in 4 calls" in page.text_content("#roofline circle")


def test_memory_has_a_lane_a_plot_and_its_holders(tmp_path, visit):
    trace = training_trace()
    for time, change, total in ((610, 64, 64), (740, 16, 80), (900, -64, 16), (3900, -16, 0)):
        figures = {"Bytes": change << 20, "Total Allocated": total << 20, "Addr": abs(change)}
        trace.add("cpu_instant_event", "[memory]", time, time, **figures, **{"Device Type": 1, "Device Id": 0})
    page = visit(written(trace.write(tmp_path), tmp_path))
    for time, held in ((820, "80.0 MiB"), (2000, "16.0 MiB")):
        page.mouse.move(*point(page, time / 4000, "GPU memory"))
        expect(page.locator(".tip")).to_contain_text(held)
    expect(page.locator("#memory")).to_contain_text(
        re.compile(r"peaks at 80.0 MiB.*aten::mm, 2 blocks\s*80.0 MiB", re.DOTALL)
    )
    expect(page.locator("#memory polyline")).to_have_count(1)


def test_a_snapshot_gets_a_page_about_memory(tmp_path, visit):
    page = visit(written(ROOT / "tests/fixtures/runs/format-1/rank0.snapshot.pickle", tmp_path), ready="#memory")
    expect(page.locator("h1")).to_contain_text("Memory peaks at")
    assert page.locator("#memory tbody tr").count() and not page.locator("canvas").count()


def test_sections_with_no_data_say_what_to_record(tmp_path, visit):
    page = visit(written(TraceBuilder().op("aten::mm", 0, 100).write(tmp_path), tmp_path))
    page.set_viewport_size({"width": 360, "height": 700})
    for section, advice in {
        "steps": "profiler.step()",
        "flames": "with_stack",
        "roofline": "record_shapes",
        "memory": "profile_memory",
    }.items():
        expect(page.locator(f"#{section} .empty")).to_contain_text(advice)
    page.get_by_role("button", name="Kernels").click()
    expect(page.locator("#tables .empty:visible")).to_contain_text("ProfilerActivity.CUDA")
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


def test_hostile_names_stay_text_and_metadata_stays_out(tmp_path, visit):
    trace = training_trace()
    trace.header |= {
        "host_name": "SECRET",
        "env": {"TOKEN": "SECRET"},
        "deviceProperties": [{"id": 0, "name": HOSTILE}],
    }
    trace.op(HOSTILE, 10, 20, kernel=(30, 500, HOSTILE), key="SECRET", **{"Input Dims": [[HOSTILE]]})
    trace.frame(f"{HOSTILE}.py(1): f", 0, 4000).frame(f"nn.Module: {HOSTILE}", 5, 25).op(
        "aten::add", 0, 5, tid="SECRET"
    )
    path = tmp_path / "SECRET_123.pt.trace.json"
    path.write_text(trace.text()[:-5])  # a cut file is named in a note
    page = visit(written(path, tmp_path))
    page.fill(SEARCH, "<img")
    for _ in range(4):
        page.press(SEARCH, "Enter")
    expect(page.locator(f"{PANEL} h3")).to_have_text(HOSTILE)
    assert HOSTILE in page.title() and HOSTILE in column(page, 1) and HOSTILE in page.inner_text(".flame")
    assert page.locator("img").count() == 0
    unpacked = page.evaluate("""async () => {
        const bytes = Uint8Array.from(atob(document.getElementById("figures").textContent), (c) => c.charCodeAt(0));
        return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
    }""")
    assert "aten::add" in unpacked and "SECRET" not in unpacked + page.content() and "cut off" in page.content()


def test_a_large_trace_says_which_steps_are_in_full(tmp_path, visit, monkeypatch):
    monkeypatch.setattr(excerpt, "MAX_EVENTS", 100)
    monkeypatch.setattr(excerpt, "OUTLINE_EVENTS", 90)
    page = visit(written(training_trace(steps=40).write(tmp_path), tmp_path))
    first, last = map(int, re.search(r"Steps (\d+) to (\d+) are shown in full", page.inner_text("#timeline")).groups())
    page.fill(SEARCH, "aten::mm")
    assert last - first == 8 and page.inner_text("#timeline output") == "27 matches"
    assert column(page, 2)[0] == "120"  # the tables count them all


def test_a_notebook_shows_the_same_page(tmp_path, visit):
    notebook = tmp_path / "notebook.html"
    notebook.write_text("<meta charset=utf-8>" + report(GPU_FIXTURES / "input_loader.json.gz")._repr_html_())
    frame = visit(notebook, ready="iframe").frame_locator("iframe")
    frame.locator("body[data-ready]").wait_for()
    frame.get_by_role("link", name="Tables").click()
    frame.get_by_role("button", name="Show me").first.click()
    expect(frame.locator(PANEL)).to_contain_text("DataLoader")


def test_every_kind_of_trace_can_be_explored(tmp_path, visit):
    sources = [random_trace(random.Random(seed)).write(tmp_path / f"{seed}.json") for seed in range(4)]
    sources += [GPU_FIXTURES / f"{name}.json.gz" for name in ("compute_graph", "unknown_cpu_activity_only")]
    for source in sources:
        page = visit(written(source, tmp_path))
        page.evaluate("document.querySelectorAll('main button').forEach((button) => button.click())")
        page.focus(CANVAS)
        for key in ("Escape", "0", "ArrowDown", "ArrowDown", "f"):
            page.keyboard.press(key)
        assert page.inner_text("h1") == torchwhy.explain(source).summary.replace("`", "")
        expect(page.locator(PANEL)).to_contain_text("Duration")
        page.close()


def test_ranks_get_a_heat_map_and_one_clock(tmp_path, visit):
    for rank in range(3):  # rank 2 works 400 us longer, and the hosts' clocks are far apart
        trace = TraceBuilder(rank=rank, gpu="GPU", offset_us=rank * 7_000_000)
        trace.op("aten::empty", 100 * rank, 100 * rank + 1)
        for at in range(1000, 5000, 1000):
            arrives = at + (800 if rank == 2 else 400)
            trace.step(at // 1000, at, at + 1000).op("aten::mm", at, at + 10, kernel=(at + 10, arrives))
            trace.op("c10d::allreduce_", at + 20, at + 30, kernel=(arrives, at + 1000, "ncclDevKernel_AllReduce"))
        trace.write(tmp_path / f"rank{rank}.json")
    page = visit(written(tmp_path, tmp_path, align=[0, 2]))
    expect(page.locator("#ranks h2")).to_contain_text("Rank 2 is the latest")
    assert page.locator(".heat td").all_inner_texts() == ["400 µs"] * 8 + ["800 µs"] * 4
    page.get_by_role("link", name="Show me").click()
    expect(page.locator("#aligned canvas")).to_be_in_viewport()
    canvas, seen = page.locator("#aligned canvas").bounding_box(), []
    for title in page.locator("#aligned .titles button", has_text="collectives").all():
        page.mouse.click(canvas["x"] + canvas["width"] * 2.9 / 5, title.bounding_box()["y"] + 12)
        seen.append(page.locator("#aligned .selection dd").all_inner_texts())
    assert seen == [["600 µs", "2.400 ms"], ["200 µs", "2.800 ms"]]
    assert "| 0-1 | 1.00 ms | communication 60%" in torchwhy.explain(tmp_path).to_markdown()
    with pytest.raises(torchwhy.TorchwhyError, match="no rank 5"):
        report(tmp_path, align=[5])


def test_generation_shows_prefill_and_decode(tmp_path, visit):
    job = Loop()
    for length, work in [(300, 20_000), *[(1, 2)] * 5]:
        job.run("aten::embedding", 5, **{"Input Dims": [[1000, 64], [2, length]]})
        job.run("aten::linear", work)
        job.run("aten::argmax", 5, **{"Input Dims": [[2, 1000]]})
        job.sync()
    page = visit(written(job.save(tmp_path), tmp_path))
    expect(page.locator("#generation")).to_contain_text(re.compile("Compute-bound.*Decode.*Overhead-bound", re.DOTALL))
    page.fill(SEARCH, '"decode"')
    expect(page.locator("#timeline output")).to_have_text("5 matches")


def test_the_roofline_names_what_it_leaves_out(tmp_path):
    trace = TraceBuilder().step(0, 0, 1000).op("aten::mm", 0, 200, **SHAPES).op("aten::sort", 300, 900)
    html = report(trace.write(tmp_path)).html
    assert "covers 25% of the operators" in html and "<code>aten::sort</code> (75%)." in html


def test_on_a_phone_slash_searches_and_no_title_or_figure_is_cut(job, visit):
    page = visit(job)
    page.set_viewport_size({"width": 390, "height": 700})
    page.keyboard.press("/")
    expect(page.locator(SEARCH)).to_be_focused()
    expect(page.locator(SEARCH)).to_be_in_viewport()
    assert page.locator(".titles span").evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")
    page.click("[data-table=kernel]")
    cut = """cells => cells.filter(cell => {
        const { left, right } = cell.getBoundingClientRect();
        const edge = cell.closest(".scroll").getBoundingClientRect().right;
        return left < edge - 2 && right > edge + 2;
    }).length"""
    assert page.locator("#tables td.number").evaluate_all(cut) == 0
