"""Joins CSVs from `anymul bench` and its peers into Markdown tables, and plots time against n.

A peer's file needs the columns backend, type, m, k, n and us. Ratios are the fastest peer's time
divided by anymul's, so higher is better.
"""

import argparse
import csv
import html
import math
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple, TypeVar

Key = TypeVar("Key")

ANYMUL_BACKENDS = ("vulkan", "webgpu")
N_RANGES = {"n = 1": range(1, 2), "n = 2–64": range(2, 65), "n ≥ 65": range(65, sys.maxsize)}
MAX_COLUMN_COUNT = 8
COSTS = {
    "start": "From opening the device to the first result",
    "warm": "Warming all of a Q4_K_M model",
    "record": "Recording a multiplication",
    "host": "Multiplying host arrays",
}


class Shape(NamedTuple):
    operation: str
    type: str
    m: int
    k: int

    def __str__(self) -> str:
        operation = "" if self.operation == "plain" else f"{self.operation}, "
        return f"{operation}{self.type} {self.m}×{self.k}"


class Limits(NamedTuple):
    """The device's roofline parameters."""

    dispatch_us: float
    gb_per_s: float
    tflop_per_s: float


@dataclass
class Result:
    """One of anymul's cases. All times are microseconds."""

    suite: str
    shape: Shape
    n: int
    us: float
    roofline: float
    gb_per_s: float
    peers: dict[str, float] = field(default_factory=dict)

    @property
    def best_peer(self) -> float:
        return min(self.peers.values())

    @property
    def ratio(self) -> float:
        return self.best_peer / self.us


def group_by(results: Iterable[Result], key: Callable[[Result], Key]) -> dict[Key, list[Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[key(result)].append(result)
    return groups


# ---- Reading ------------------------------------------------------------------------------------


def compute_roofline(row: dict[str, str], limits: Limits) -> float:
    """One dispatch, plus the larger of the memory time and the arithmetic time."""
    bandwidth_fraction = float(row["gb_per_s"] or 0) / limits.gb_per_s
    arithmetic_fraction = float(row["tflop_per_s"] or 0) / limits.tflop_per_s
    return limits.dispatch_us + float(row["us"]) * max(bandwidth_fraction, arithmetic_fraction)


def read_results(paths: Sequence[Path], limits: Limits) -> list[Result]:
    results = []
    backends = set()
    peers: dict[tuple[Shape, int], dict[str, float]] = defaultdict(dict)
    for path in paths:
        for row in csv.DictReader(path.read_text(encoding="utf-8").splitlines(), restval=""):
            shape = Shape(row.get("operation", "plain"), row["type"], int(row["m"]), int(row["k"]))
            n, us = int(row["n"]), float(row["us"])
            if not (us > 0 and n > 0):
                raise ValueError(f"{path} has us ({us}) and n ({n}), which must be positive")
            if row["backend"] in ANYMUL_BACKENDS:
                backends.add(row["backend"])
                roofline = compute_roofline(row, limits)
                gb_per_s = float(row["gb_per_s"] or 0)
                results.append(
                    Result(row["suite"], shape, n, us, roofline, gb_per_s, peers[shape, n])
                )
            else:
                peers[shape, n][row["backend"]] = us
    if len(backends) != 1:
        raise ValueError(f"anymul's results ({sorted(backends)}) must be of exactly one back end")
    return results


# ---- Tables -------------------------------------------------------------------------------------


def format_number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}"


def escape_markdown(text: str) -> str:
    """Names come from untrusted files."""
    return re.sub(r"[|\[\]`*\\]", r"\\\g<0>", html.escape(" ".join(text.split()), quote=False))


def format_table(title: str, heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    text = "".join(f"| {' | '.join(map(escape_markdown, line))} |\n" for line in lines)
    return f"### {escape_markdown(title)}\n\n{text}\n" if rows else ""


def format_mean_ratio(results: Sequence[Result]) -> str:
    return f"{geometric_mean(result.ratio for result in results):.2f}×" if results else ""


def get_section(result: Result) -> str:
    if result.suite != "grid":
        return result.suite
    return "grid, F16" if result.shape.type == "F16" else "grid, quantized"


def format_ratio_table(results: Sequence[Result]) -> str:
    rows = []
    for name, members in group_by(
        (result for result in results if result.peers), get_section
    ).items():
        range_means = [
            format_mean_ratio([each for each in members if each.n in n_range])
            for n_range in N_RANGES.values()
        ]
        worst = min(members, key=lambda result: result.ratio)
        worst_case = f"{worst.ratio:.2f}× ({worst.shape}, n = {worst.n})"
        rows.append([name, str(len(members)), *range_means, format_mean_ratio(members), worst_case])
    heading = ["Suite", "Cases", *N_RANGES, "All", "Worst case"]
    return format_table("Speed against the fastest peer, as geometric means", heading, rows)


def format_increase_table(results: Sequence[Result]) -> str:
    rows = []
    cliffs = (result for result in results if result.suite == "cliffs")
    for shape, members in group_by(cliffs, lambda result: result.shape).items():
        times = {result.n: result.us for result in members}
        increases = [(times[n + 1] / times[n] - 1, n) for n in times if n + 1 in times]
        if increases:
            increase, n = max(increases)
            rows.append([str(shape), f"{increase:+.0%}", f"{n} to {n + 1}"])
    return format_table(
        "The largest increase in time from n to n+1", ["Case", "Increase", "n"], rows
    )


def format_time_cell(result: Result) -> str:
    peer = format_number(result.best_peer) if result.peers else "–"
    return f"{format_number(result.us)} / {peer} / {format_number(result.roofline)}"


def format_time_table(suite: str, results: Sequence[Result]) -> str:
    """A column for each n, if there are few."""
    peers = sorted({name for result in results for name in result.peers})
    peer = f"the fastest of {', '.join(peers)}" if len(peers) > 1 else "".join(peers) or "no peer"
    title = f"{suite}: µs for anymul / {peer} / the roofline"
    counts = sorted({result.n for result in results})
    if len(counts) > MAX_COLUMN_COUNT:
        rows = [[str(result.shape), str(result.n), format_time_cell(result)] for result in results]
        return format_table(title, ["Case", "n", "Times"], rows)
    rows = []
    for shape, members in group_by(results, lambda result: result.shape).items():
        cells = {result.n: format_time_cell(result) for result in members}
        rows.append([str(shape), *(cells.get(n, "") for n in counts)])
    return format_table(title, ["Case", *(f"n = {n}" for n in counts)], rows)


def format_bandwidth_table(results: Sequence[Result], limits: Limits) -> str:
    rows = [
        [
            str(result.shape),
            str(result.n),
            format_number(result.us),
            format_number(result.gb_per_s),
            f"{result.gb_per_s / limits.gb_per_s:.0%}",
            *(
                (format_number(result.best_peer), f"{result.ratio:.2f}×")
                if result.peers
                else ("–", "–")
            ),
        ]
        for result in results
    ]
    heading = ["Case", "n", "µs", "GB/s", "Share of bandwidth", "Peer, µs", "Ratio"]
    return format_table(
        f"Graph nodes, with a memory bandwidth of {limits.gb_per_s:g} GB/s", heading, rows
    )


def format_cost_table(results: Sequence[Result]) -> str:
    """Warming has a case for each of a model's shapes, which all have the time of one call."""
    rows = []
    for (name, n), members in group_by(
        results, lambda each: (each.shape.operation, each.n)
    ).items():
        rows.append([COSTS[name], str(n), format_number(max(result.us for result in members))])
    return format_table("Host-side costs", ["Cost", "n", "µs"], rows)


def format_tables(results: Sequence[Result], limits: Limits) -> str:
    suites = group_by(results, lambda result: result.suite)
    costs = suites.pop("costs", [])
    suites.pop("cliffs", None)
    nodes = suites.pop("fused-attention", []) + suites.pop("memory", [])
    fragments = [
        format_ratio_table(results),
        format_increase_table(results),
        format_cost_table(costs),
    ]
    fragments.append(format_bandwidth_table(nodes, limits))
    return "".join(
        fragments + [format_time_table(suite, members) for suite, members in suites.items()]
    )


# ---- The plot -----------------------------------------------------------------------------------

WIDTH, HEIGHT = 720, 400
LEFT, RIGHT, TOP, BOTTOM = 64, 550, 44, 352
LEGEND_STEP = 20
ANYMUL_STROKE = 'stroke="#0072b2" stroke-width="3"'
ROOFLINE_STROKE = 'stroke="#777" stroke-dasharray="5 4"'
PEER_COLOURS = ("#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


def create_log_axis(values: Sequence[float], start: float, end: float) -> Callable[[float], float]:
    minimum, span = min(values), math.log(max(values) / min(values))
    return lambda value: round(start + (end - start) * math.log(value / minimum) / span, 1)


def select_time_ticks(times: Sequence[float]) -> list[float]:
    """Of 1, 2 and 5 times the powers of ten, those that just enclose the times."""
    ticks = [step * 10.0**power for power in range(-3, 10) for step in (1, 2, 5)]
    minimum = max(tick for tick in ticks if tick < min(times))
    maximum = min(tick for tick in ticks if tick > max(times))
    return [tick for tick in ticks if minimum <= tick <= maximum]


def draw_label(x: float, y: float, anchor: str, text: str) -> str:
    return f'<text x="{x}" y="{y}" dy="4" text-anchor="{anchor}">{html.escape(text)}</text>'


def draw_line(points: Iterable[tuple[float, float]], stroke: str) -> str:
    return f'<polyline points="{" ".join(f"{x},{y}" for x, y in points)}" fill="none" {stroke}/>'


def list_curves(results: Sequence[Result]) -> list[tuple[str, str, dict[int, float]]]:
    """The name, the stroke and the times of each."""
    names = sorted({name for result in results for name in result.peers})
    peers = [
        (
            name,
            f'stroke="{PEER_COLOURS[index % len(PEER_COLOURS)]}" stroke-width="2"',
            {result.n: result.peers[name] for result in results if name in result.peers},
        )
        for index, name in enumerate(names)
    ]
    anymul_curve = ("anymul", ANYMUL_STROKE, {result.n: result.us for result in results})
    return [
        *peers,
        anymul_curve,
        ("roofline", ROOFLINE_STROKE, {result.n: result.roofline for result in results}),
    ]


def draw_plot(results: Sequence[Result], case: str) -> str:
    selected = [result for result in results if str(result.shape) == case.replace("x", "×")]
    counts = sorted({result.n for result in selected})
    if len(counts) < 2:
        raise ValueError(f"--case ({case}) must have at least two values of n, not {len(counts)}")
    curves = list_curves(selected)
    ticks = select_time_ticks([us for _, _, times in curves for us in times.values()])
    x, y = create_log_axis(counts, LEFT, RIGHT), create_log_axis(ticks, BOTTOM, TOP)
    fragments = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        draw_label(
            LEFT, 20, "start", f"{selected[0].shape}: µs for one multiplication (lower is better)"
        ),
        draw_label((LEFT + RIGHT) / 2, BOTTOM + 34, "middle", "n (tokens)"),
    ]
    for tick in ticks:
        fragments.append(draw_line([(LEFT, y(tick)), (RIGHT, y(tick))], 'stroke="#ddd"'))
        fragments.append(draw_label(LEFT - 8, y(tick), "end", f"{tick:g}"))
    fragments += [
        draw_label(x(n), BOTTOM + 14, "middle", str(n)) for n in counts if n & (n - 1) == 0
    ]
    for index, (name, stroke, times) in enumerate(curves):
        legend_y = TOP + index * LEGEND_STEP
        fragments.append(draw_line(((x(n), y(us)) for n, us in sorted(times.items())), stroke))
        fragments.append(draw_line([(RIGHT + 14, legend_y), (RIGHT + 38, legend_y)], stroke))
        fragments.append(draw_label(RIGHT + 44, legend_y, "start", name))
    return "\n".join([*fragments, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="CSV")
    parser.add_argument("--plot", type=Path, metavar="SVG", help="also write a plot")
    parser.add_argument("--case", default="Q4_K 14336x4096", help="to plot; default: %(default)s")
    parser.add_argument(
        "--limits",
        nargs=3,
        type=float,
        default=(2.3, 3100, 538),
        metavar=("DISPATCH_US", "GB_PER_S", "TFLOP_PER_S"),
        help="the device's, for the roofline; default: an H100's, %(default)s",
    )
    arguments = parser.parse_args()
    if min(arguments.limits) <= 0:
        parser.error(f"--limits ({arguments.limits}) must be positive")
    try:
        limits = Limits(*arguments.limits)
        results = read_results(arguments.files, limits)
        if arguments.plot:
            arguments.plot.write_text(draw_plot(results, arguments.case), encoding="utf-8")
        print(format_tables(results, limits), end="")
    except KeyError as error:
        sys.exit(f"report.py: {error} is missing or unknown")
    except (OSError, ValueError) as error:
        sys.exit(f"report.py: {error}")


if __name__ == "__main__":
    main()
