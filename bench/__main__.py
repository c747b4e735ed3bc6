"""Times widecol tables beside ordinary ones, checks that they give the same answers, and prints Markdown.

A run at full size also rewrites its parts' tables and charts in docs/performance.md."""

import argparse
import os
import re
import sys
import tempfile
import time
import traceback
from pathlib import Path

from . import call_parts, other_parts
from .calls import Calls
from .harness import ROOT, Bench, execute, restart, value
from .report import Report

# The parts that only read come before those that write, so that most can share one load.
PARTS = {
    part.__name__: part
    for part in (
        call_parts.queries,
        call_parts.main,
        call_parts.busy,
        call_parts.connections,
        call_parts.settings,
        call_parts.index,
        other_parts.ycsb,
        other_parts.sensors,
        other_parts.unihan,
        other_parts.counters,
        call_parts.hop,
        call_parts.scale,
        other_parts.mixed,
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
    parser.add_argument("--data", type=Path, metavar="DIR", help="keep the generated call records here between runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}; the parts are {', '.join(PARTS)}")
    if arguments.rows < 10_000:
        parser.error("--rows must be at least 10000")
    arguments.publish = all(
        getattr(arguments, name) == parser.get_default(name) for name in ("rows", "duration", "median")
    )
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


def run_part(name, bench, calls):
    """Returns whether the part finished. One that fails publishes nothing, and the others still run."""
    started = time.monotonic()
    print(f"\n### {PARTS[name].__doc__}")
    try:
        PARTS[name](bench, calls)
    except Exception:
        traceback.print_exc()
        bench.report.discard()
        calls.forget()
        restart()
        return False
    bench.report.write(f"\nMeasured by `make bench BENCH={name}`.")
    bench.report.finish(name, PARTS[name].__doc__)
    print(f"\n({name} took {time.monotonic() - started:.0f} s)", flush=True)
    return True


def main():
    arguments = parse_arguments()
    create_database()
    report = Report(ROOT / "docs/performance.md" if arguments.publish else None)
    with tempfile.TemporaryDirectory(prefix="widecol-bench.") as scratch:
        os.chmod(scratch, 0o755)
        bench = Bench(arguments, report, Path(scratch))
        calls = Calls(bench, arguments.data)
        report.write(f"{describe_machine()}. {arguments.rows:,} rows, {bench.statistic} latencies.")
        report.finish("machine")
        failed = [name for name in PARTS if name in (arguments.parts or PARTS) and not run_part(name, bench, calls)]
    if failed:
        sys.exit(f"These parts failed: {', '.join(failed)}")


main()
