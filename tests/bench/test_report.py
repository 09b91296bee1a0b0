"""tools/bench/report.py, on values that can be verified by hand."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from programs import assert_succeeds, run_program

REPORT = (sys.executable, Path(__file__).parents[2] / "tools" / "bench" / "report.py")
ANYMUL_CSV = """backend,suite,operation,type,m,k,n,us,gb_per_s,tflop_per_s
vulkan,grid,plain,Q4_K,64,256,1,10,50,1
vulkan,grid,plain,Q4_K,64,256,4,10,50,1
vulkan,grid,plain,Q4_K,64,256,64,20,25,8
vulkan,grid,plain,F16,64,256,512,40,25,8
vulkan,cliffs,experts,Q4_K,64,256,8,10,1,1
vulkan,cliffs,experts,Q4_K,64,256,9,12,1,1
vulkan,cliffs,experts,Q4_K,64,256,16,50,1,1
vulkan,costs,warm,Q4_K,64,256,512,700,,
vulkan,costs,warm,Q6_K,64,256,512,700,,
vulkan,memory,add,F32,1,4096,16,8,75,0
"""
PEER_CSV = """backend,type,m,k,n,us
a,Q4_K,64,256,1,5
a,Q4_K,64,256,4,20
a,Q4_K,64,256,64,900
<b>|,Q4_K,64,256,64,160
a,F16,64,256,512,120
"""


@pytest.fixture(autouse=True)
def write_csv_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ours.csv").write_text(ANYMUL_CSV)
    Path("peers.csv").write_text(PEER_CSV)
    Path("nodes.csv").write_text("backend,operation,type,m,k,n,us\na,add,F32,1,4096,16,12\n")


@pytest.mark.parametrize(
    "line",
    [
        "| grid, quantized | 3 | 0.50× | 4.00× |  | 2.00× | 0.50× (Q4_K 64×256, n = 1) |",
        "| grid, F16 | 1 |  |  | 3.00× | 3.00× | 3.00× (F16 64×256, n = 512) |",
        "| Q4_K 64×256 | 10.0 / 5.0 / 7.0 | 10.0 / 20.0 / 7.0 | 20.0 / 160 / 18.0 |  |",
        "| experts, Q4_K 64×256 | +20% | 8 to 9 |",
        "| add, F32 1×4096 | 16 | 8.0 | 75.0 | 75% | 12.0 | 1.50× |",
        "| Warming all of a Q4_K_M model | 512 | 700 |",
        r"### grid: µs for anymul / the fastest of &lt;b&gt;\|, a / the roofline",
    ],
)
def test_report_contains_line(line):
    report = assert_succeeds(
        *REPORT, "peers.csv", "nodes.csv", "ours.csv", "--limits", "2", "100", "10"
    )
    assert line in report.splitlines()


def test_the_plot_names_each_curve_and_draws_longer_times_higher():
    assert_succeeds(*REPORT, "ours.csv", "peers.csv", "--plot", "plot.svg", "--case", "Q4_K 64x256")
    svg = ElementTree.parse("plot.svg").getroot()
    assert {"anymul", "roofline", "a", "<b>|"} <= {element.text for element in svg}
    ours = next(element for element in svg if element.get("stroke-width") == "3")
    x, y = zip(*(map(float, point.split(",")) for point in ours.get("points").split()), strict=True)
    assert (x[1] - x[0]) / (x[2] - x[0]) == pytest.approx(1 / 3, abs=0.001)
    assert y[0] == y[1] > y[2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["peers.csv"], "exactly one back end"),
        (["missing.csv"], "missing.csv"),
        (["ours.csv", "--plot", "plot.svg"], "must have at least two values of n"),
    ],
)
def test_invalid_input_is_rejected(arguments, cause):
    result = run_program(*REPORT, *arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr
