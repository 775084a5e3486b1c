"""Runs the workloads of docs/performance.md, and prints each result as a line of JSON."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import peer, solo, sources, survey
from benchmarks.chart import ratio_chart
from benchmarks.measuring import Config
from benchmarks.pacing import pacing

_WITHOUT_PEER: dict[str, Callable[[Namespace], Config]] = {
    "11": solo.generation,
    "12": solo.csv_replay,
    "13": solo.second_core,
    "14": solo.start_up,
    "15": solo.memory,
    "16": pacing,
    "17": sources.ingest,
    "18": solo.checkpoints,
    "19": survey.shapes,
    "20": survey.interfaces,
    "21": sources.sources,
    "22": survey.growth,
    "23": survey.mqtt_options,
}


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("numbers", nargs="*", help="the workloads to run (default: all)")
    add("--taosgen", metavar="PROGRAM", help="the peer; without it, a plain Python loop")
    add(
        "--taosgen-null",
        metavar="PROGRAM",
        help="taosgen on a libtaos that does nothing, for 7 and 8",
    )
    add("--taosgen-real", metavar="PROGRAM", help="taosgen on the server's libtaos, for 9 and 10")
    add(
        "--tdengine",
        metavar="DSN",
        help="a taos+ws server for 9 and 10; its tsgen_bench is dropped",
    )
    add("--peer-tdengine", metavar="DSN", help="the same server as taosgen should reach it")
    add("--repeat", type=int, default=3, help="runs to take the median of")
    add("--scale", type=float, default=1, help="a factor for the row counts")
    add("--chart", type=Path, metavar="FILE", help="write the ratios as SVG")
    flags = parser.parse_args()
    known = {
        each.number: partial(peer.compare, each) for each in peer.workloads(flags)
    } | _WITHOUT_PEER
    if unknown := set(flags.numbers) - set(known):
        parser.error(f"with these flags there is no workload {', '.join(sorted(unknown))}")
    results = {}
    for number in flags.numbers or known:
        results[number] = known[number](flags)
        print(json.dumps({"workload": number} | results[number]), flush=True)
    if flags.chart:
        flags.chart.write_text(ratio_chart(results))


main()
