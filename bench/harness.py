"""Runs the same work on two sides, each a schema with tables of the same names, and compares the answers."""

import json
import os
import re
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psycopg

from .report import size

ROOT = Path(__file__).resolve().parent.parent
PLAIN, WIDE = SIDES = ("plain", "wide")
SLOW_REPEATS = 7

SETTINGS = {
    "shared_buffers": "4GB",
    "max_connections": "200",
    "max_wal_size": "16GB",
    "checkpoint_timeout": "1h",
    "fsync": "on",
    "synchronous_commit": "off",
    "max_parallel_workers_per_gather": "0",
    "timezone": "UTC",
    "widecol.maintenance": "on",
}


class Load(NamedTuple):
    seconds: float
    wal: int
    size: int
    memory: int


def options(side, settings=None):
    return " ".join(f"-c {name}={value}" for name, value in {"search_path": side, **(settings or {})}.items())


def connect(side="public", **arguments):
    return psycopg.connect(options=options(side), autocommit=True, prepare_threshold=None, **arguments)


def execute(side, sql):
    """Returns the rows of the first statement, if it has any."""
    with connect(side) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


def value(side, sql):
    return execute(side, sql)[0][0]


def timed(side, sql):
    started = time.perf_counter()
    execute(side, sql)
    return time.perf_counter() - started


def run(command, side, settings=None, **arguments):
    environment = {**os.environ, "PGOPTIONS": options(side, settings)}
    result = subprocess.run(
        [str(word) for word in command], env=environment, text=True, capture_output=True, **arguments
    )
    if result.returncode:
        raise RuntimeError(f"{result.stderr}from {result.args}")
    return result.stdout


def run_on_one_core(command, side):
    """Keeps a lone pgbench and its backend on one core, as driver.c does for itself."""
    core = max(os.sched_getaffinity(0))

    def pin():
        for (pid,) in watcher.execute("SELECT pid FROM pg_stat_activity WHERE application_name = 'pgbench'"):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(pid, {core})
        time.sleep(0.05)

    with connect() as watcher, in_background(pin):
        return run(["taskset", "--cpu-list", core, *command], side)


def configure(**settings):
    with connect() as connection:
        # ALTER SYSTEM knows the extension's settings only once it is loaded.
        connection.execute("LOAD 'widecol_fdw'")
        for name, setting in settings.items():
            connection.execute(f"ALTER SYSTEM SET {name} = '{setting}'")
        connection.execute("SELECT pg_reload_conf()")


def restart(**changes):
    configure(**{**SETTINGS, **changes})
    subprocess.run([ROOT / "scripts/dev", "ctl", "restart", "--timeout=600"], check=True)


def private_memory(pid):
    """Leaves out shared buffers, which a backend's resident size grows with as it touches them."""
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


@contextmanager
def in_background(step):
    """Repeats a step in a thread while the block runs."""
    done = threading.Event()
    failures = []

    def repeat():
        try:
            while not done.is_set():
                step()
        except Exception as failure:
            failures.append(failure)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    if failures:
        raise failures[0]


def create(table, columns, key, extra=""):
    """Creates the table on both sides. The columns may carry OPTIONS, and the key DESC, for the widecol side."""
    plain_columns = re.sub(r" OPTIONS \([^)]*\)", "", columns)
    execute(PLAIN, f"DROP TABLE IF EXISTS {table}")
    execute(PLAIN, f"CREATE TABLE {table} ({plain_columns}, PRIMARY KEY ({key.replace(' DESC', '')}))")
    execute(WIDE, f"DROP FOREIGN TABLE IF EXISTS {table} CASCADE")
    execute(WIDE, f"CREATE FOREIGN TABLE {table} ({columns}) SERVER widecol OPTIONS (rowkey '{key}' {extra})")


def disk_size(side, table):
    """Everything that the table brought into its schema: indexes, TOAST, shadow tables and those of index tables."""
    return value(
        side,
        f"""SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
            WHERE relnamespace = '{side}'::regnamespace AND relkind = 'r' AND relname ~ '^{table}(_|$)'""",
    )


def load(side, table, path):
    """Times COPY until the rows are flushed, then lets the side settle untimed."""
    samples = []
    with connect(side) as connection:
        connection.execute("CHECKPOINT")
        before = connection.execute("SELECT pg_current_wal_insert_lsn()").fetchone()[0]
        pid = connection.info.backend_pid
        with in_background(lambda: (samples.append(private_memory(pid)), time.sleep(0.05))):
            started = time.perf_counter()
            connection.execute(f"COPY {table} FROM '{path}' (FORMAT csv)")
            if side == WIDE:
                connection.execute(f"SELECT widecol.flush('{table}')")
            elapsed = time.perf_counter() - started
        wal = connection.execute(f"SELECT (pg_current_wal_insert_lsn() - '{before}')::bigint").fetchone()[0]
    settle(side, table)
    return Load(elapsed, wal, disk_size(side, table), max(samples))


def settle(side, table):
    if side == WIDE:
        while value(side, "SELECT count(*) FROM widecol.stat_progress"):
            time.sleep(0.2)
    else:
        execute(side, f"VACUUM ANALYZE {table}")
    execute(side, "CHECKPOINT")


def same(work, answers):
    if any(answer != answers[0] for answer in answers):
        raise RuntimeError(f"the tables gave different answers for {work}: {answers}")


def same_contents(table):
    sql = f"SELECT count(*), sum(hashtextextended(t::text, 0)) FROM {table} t"
    with ThreadPoolExecutor() as pool:
        same(f"the contents of {table}", list(pool.map(lambda side: execute(side, sql), SIDES)))


class Bench:
    def __init__(self, arguments, report, scratch):
        self.rows = arguments.rows
        self.duration = arguments.duration
        self.statistic = "median" if arguments.median else "mean"
        self.report = report
        self.scratch = scratch
        self.driver = scratch / "driver"
        include = run([os.environ["PG_CONFIG"], "--includedir"], PLAIN).strip()
        library = run([os.environ["PG_CONFIG"], "--libdir"], PLAIN).strip()
        flags = [f"-I{include}", f"-L{library}", f"-Wl,-rpath,{library}", "-lpq", "-pthread"]
        run(["gcc", "-O2", "-o", self.driver, ROOT / "bench/driver.c", *flags], PLAIN)

    def repeats(self, at_full_size):
        """How often to repeat a quick statement: smaller runs repeat less."""
        return max(at_full_size // 100, min(at_full_size, at_full_size * self.rows // 1_000_000), SLOW_REPEATS)

    def export(self, name, query):
        """Writes a query's rows to a CSV file that the server can read."""
        path = self.scratch / f"{name}.csv"
        run(["psql", "-Xq", "-o", path, "-c", f"COPY ({query}) TO STDOUT (FORMAT csv)"], PLAIN)
        return path

    def measure(self, sql, parameters=None, sides=SIDES, clients=1, prepared=True, settings=None):
        """Seconds a statement on each side, run once for each row of parameters. sql may be a dictionary by side."""
        rows = parameters or [()] * SLOW_REPEATS
        lines = "".join("\t".join(r"\N" if field is None else str(field) for field in row) + "\n" for row in rows)
        command = [self.driver, "prepared" if prepared else "unprepared", clients]
        for side in sides:
            command += [f"options='{options(side, settings)}'", sql[side] if isinstance(sql, dict) else sql]
        results = [json.loads(line) for line in run(command, PLAIN, input=lines).splitlines()]
        same(sql, [(result["rows"], result["digest"]) for result in results])
        if not results[0]["rows"]:
            raise RuntimeError(f"no row was returned or written by {sql}")
        return [result[self.statistic if clients == 1 else "mean"] for result in results]

    def compare(self, work, sql, parameters=None, target=None, **how):
        self.report.ratio(work, *self.measure(sql, parameters, **how), target)

    def compare_loads(self, table, path, target=1):
        plain, wide = (load(side, table, path) for side in SIDES)
        self.report.ratio("`COPY`, until flushed", plain.seconds, wide.seconds, target)
        self.report.ratio("size on disk", plain.size, wide.size, unit=size)

    def pgbench(self, side, scripts, *arguments, clients=1):
        """Runs (script, weight) pairs, prepared and seeded. Returns seconds a transaction."""
        command = ["pgbench", "--no-vacuum", "--protocol=prepared", "--random-seed=1", f"--client={clients}"]
        command += arguments
        for number, (script, weight) in enumerate(scripts):
            path = self.scratch / f"script{number}.sql"
            path.write_text(script)
            command.append(f"--file={path}@{weight}")
        output = run(command, side) if clients > 1 else run_on_one_core(command, side)
        return 1 / float(re.search(r"^tps = ([\d.]+)", output, re.MULTILINE)[1])
