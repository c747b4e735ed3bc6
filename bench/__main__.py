"""Times widecol tables beside ordinary ones, checks that they give the same answers, and prints Markdown."""

import argparse
import os
import re
import tempfile
from pathlib import Path

from . import call_parts, other_parts
from .calls import Calls
from .harness import ROOT, Bench, execute, restart, value
from .report import Report

PARTS = {
    part.__name__: part
    for part in (
        call_parts.main,
        call_parts.queries,
        call_parts.busy,
        call_parts.index,
        call_parts.connections,
        call_parts.settings,
        other_parts.ycsb,
        other_parts.sensors,
        other_parts.unihan,
        other_parts.counters,
        call_parts.hop,
        other_parts.mixed,
        call_parts.scale,
    )
}


def parse_arguments():
    listing = "\n".join(f"  {name:12} {part.__doc__}" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(
        "scripts/bench",
        description=__doc__,
        epilog=f"parts:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="default: all")
    parser.add_argument("--rows", type=int, default=5_000_000, help="call records; other sizes follow (%(default)s)")
    parser.add_argument("--duration", type=int, default=600, help="seconds of the mixed load (%(default)s)")
    parser.add_argument("--median", action="store_true", help="median latencies, for a machine that is not idle")
    parser.add_argument("--output", type=Path, default=ROOT / "build/bench", help="for results.md and the charts")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}; the parts are {', '.join(PARTS)}")
    if arguments.rows < 10_000:
        parser.error("--rows must be at least 10000")
    return arguments


def create_database():
    restart()
    execute("public", "DROP DATABASE IF EXISTS bench (FORCE)")
    execute("public", "CREATE DATABASE bench")
    os.environ["PGDATABASE"] = "bench"
    execute(
        "public",
        """CREATE EXTENSION widecol_fdw; CREATE SERVER widecol FOREIGN DATA WRAPPER widecol_fdw;
           CREATE SCHEMA plain; CREATE SCHEMA wide""",
    )


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    processor = model[1] if model else os.uname().machine
    version = value("public", "SHOW server_version").split()[0]
    return f"PostgreSQL {version} on {len(os.sched_getaffinity(0))} cores of {processor}, {memory:.0f} GB of memory"


def main():
    arguments = parse_arguments()
    arguments.output.mkdir(parents=True, exist_ok=True)
    create_database()
    report = Report(arguments.output)
    with tempfile.TemporaryDirectory(prefix="widecol-bench.") as scratch:
        os.chmod(scratch, 0o755)
        bench = Bench(arguments, report, Path(scratch))
        calls = Calls(bench)
        report.write(f"{arguments.rows:,} rows, {bench.statistic} latencies. {describe_machine()}.")
        for name in dict.fromkeys(arguments.parts or PARTS):
            report.write(f"\n### {PARTS[name].__doc__}")
            PARTS[name](bench, calls)
            report.draw(name, PARTS[name].__doc__)
    print(f"\nThe tables and charts are in {arguments.output}")


main()
