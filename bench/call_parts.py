"""The parts that use the call records. A part's docstring is its heading in the report."""

import itertools
import time
from contextlib import ExitStack

from . import calls as sql
from .harness import PLAIN, SIDES, WIDE, connect, execute, in_background, load, private_memory, restart
from .harness import configure, run, same, same_contents, settle, timed, value
from .report import seconds, size

NO_CLIFF = 0.7


def main(bench, calls):
    """Call records"""
    plain, wide = calls.prepare_for_writes()
    report = bench.report
    report.comparison()
    report.ratio("`COPY` in arrival order, until flushed", plain.seconds, wide.seconds, 2.5)
    report.ratio("WAL for that load", plain.wal, wide.wal, 8, size)
    report.ratio("size on disk", plain.size, wide.size, 12, size)
    bench.compare("`count(*)`", "SELECT count(*) FROM calls", target=200)
    bench.compare("`sum(duration)`", sql.SUM, target=30)
    bench.compare("count and two sums, grouped by plan", sql.GROUPED, target=15)
    bench.compare(
        "count with a filter on two non-key columns",
        "SELECT count(*) FROM calls WHERE result = 'dropped' AND signal_dbm < -100",
        target=20,
    )
    bench.compare("count and sum over a sixth of the keys", sql.RANGE_SUM, target=40)
    bench.compare("three text columns of a key range, handed to the executor", sql.HANDED_OVER, target=3)
    bench.compare("get one row, prepared", sql.GET, calls.keys(60_000), 1)
    bench.compare("aggregate of one phone's 100 calls", sql.ONE_PHONE, calls.phones(30_000), 2.5)
    bench.compare("a phone's newest ten", sql.NEWEST_TEN, calls.phones(30_000), 1)
    bench.compare("update one row", sql.UPDATE, calls.keys(30_000), 1)
    bench.compare("insert one row", sql.INSERT, calls.new_rows(30_000), 1)
    bench.compare("insert 1,000 rows in a statement", sql.INSERT_BATCH, calls.new_batches(300), 2)
    bench.compare("delete one row", sql.DELETE, calls.keys(30_000))
    report.limit("Private memory of the backend that loads", wide.memory, 256 * 2**20, size)
    same_contents("calls")


def queries(bench, calls):
    """Order, skip scans, joins, filters and aggregates"""
    calls.prepare()
    execute(
        PLAIN,
        f"""DROP TABLE IF EXISTS public.phones;
            CREATE TABLE public.phones AS SELECT DISTINCT phone FROM ({calls.draw("phone", 1000)}) drawn;
            ANALYZE public.phones""",
    )
    newest = "SELECT duration FROM calls WHERE phone = p.phone ORDER BY started DESC LIMIT 1"
    bench.report.comparison()
    for work, statement, parameters in [
        ("a phone's oldest ten", sql.NEWEST_TEN.replace(" DESC", ""), calls.phones(9000)),
        (
            "a page of 50 after a key",
            """SELECT phone, started, duration FROM calls WHERE phone = $1 AND started < $2
               ORDER BY started DESC LIMIT 50""",
            calls.keys(9000),
        ),
        ("`max` of the first key column", "SELECT max(phone) FROM calls", [()] * bench.repeats(9000)),
        ("`max` under a key prefix", "SELECT max(started) FROM calls WHERE phone = $1", calls.phones(9000)),
        (
            "one hour of every phone",
            """SELECT count(*), sum(duration) FROM calls
               WHERE started >= '2026-02-01 00:00' AND started < '2026-02-01 01:00'""",
            None,
        ),
        ("`DISTINCT` on a key prefix", "SELECT count(*) FROM (SELECT DISTINCT phone FROM calls) phones", None),
        ("join from 1,000 phones", "SELECT sum(duration) FROM public.phones JOIN calls USING (phone)", None),
        ("their newest calls, by `LATERAL`", f"SELECT sum(duration) FROM public.phones p, LATERAL ({newest}) c", None),
        (
            "self-join on the key over a sixth of the keys",
            f"""SELECT sum(a.duration + b.cell_id) FROM (SELECT * FROM calls WHERE {sql.SIXTH}) a
                JOIN (SELECT * FROM calls WHERE {sql.SIXTH}) b USING (phone, started)""",
            None,
        ),
        (
            "get of a key that is absent",
            "SELECT count(*) FROM calls WHERE phone = $1 AND started = $2::timestamptz + interval '1 us'",
            calls.keys(9000),
        ),
        ("rows that pass a selective filter", "SELECT * FROM calls WHERE duration > 1000", None),
        ("`LIKE` on a sparse column", "SELECT count(*) FROM calls WHERE note LIKE '%77%'", None),
        (
            "five aggregates with `FILTER` and `HAVING`",
            """SELECT radio, avg(duration), min(signal_dbm), max(charge), count(*) FILTER (WHERE roaming)
               FROM calls GROUP BY radio HAVING count(*) > 0""",
            None,
        ),
        ("grouped by phone", sql.BY_PHONE, None),
        ("grouped by day", "SELECT date_trunc('day', started), count(*), sum(duration) FROM calls GROUP BY 1", None),
        ("`DISTINCT` on a non-key column", "SELECT DISTINCT plan FROM calls", None),
        ("the ten longest calls", "SELECT * FROM calls ORDER BY duration DESC, phone, started LIMIT 10", None),
        ("grouped by cell", "SELECT cell_id, count(*), avg(signal_dbm) FROM calls GROUP BY cell_id", None),
    ]:
        bench.compare(work, statement, parameters)
    bench.compare(
        "a filter in the executor, with two parallel workers",
        "SELECT count(*) FROM calls WHERE hashtext(peer) % 7 = 0",
        settings={"max_parallel_workers_per_gather": 2},
    )


def index(bench, calls):
    """Call records with an index on `peer`"""
    calls.create()
    execute(PLAIN, "CREATE INDEX ON calls (peer)")
    execute(WIDE, "SELECT widecol.create_index('calls', 'calls_by_peer', ARRAY['peer'])")
    bench.report.comparison()
    bench.compare_loads("calls", calls.csv(bench.rows))
    peers = calls.sample("peer", bench.repeats(9000))
    bench.compare("who called this number", "SELECT phone, started FROM calls WHERE peer = $1", peers)
    bench.compare("the same, with every column", "SELECT * FROM calls WHERE peer = $1", peers)
    bench.compare(
        "the first 100 in index order", "SELECT peer FROM calls WHERE peer > $1 ORDER BY peer LIMIT 100", peers
    )
    bench.compare("insert one row", sql.INSERT, calls.new_rows(9000))
    same_contents("calls")


def wait_for_rewrite(statement):
    """Repeats a scan until it has made the workers compact the table, for two minutes at most."""
    count = "SELECT compactions FROM widecol.stat_tables WHERE table_name = 'calls'::regclass"
    before, deadline = value(WIDE, count), time.monotonic() + 120
    configure(**{"widecol.maintenance": "on"})
    while value(WIDE, count) == before:
        if time.monotonic() > deadline:
            raise RuntimeError("repeated scans started no compaction")
        execute(WIDE, statement)
        time.sleep(0.2)
    settle(WIDE, "calls")


def scans_after_updates(bench, calls):
    scans = {
        "`sum(duration)`": sql.SUM,
        "grouped by plan": sql.GROUPED,
        "`duration` handed to the executor": "SELECT sum(hashint4(duration)) FROM calls",
        "three text columns handed to the executor": sql.HANDED_OVER,
    }

    def measure():
        return [bench.measure(statement)[1] for statement in scans.values()]

    clean = measure()
    bench.measure(sql.UPDATE, calls.sample("phone, started", bench.rows // 100))
    settle(WIDE, "calls")
    # Or else the first scans would have the table rewritten under the later ones.
    configure(**{"widecol.maintenance": "off"})
    updated = measure()
    wait_for_rewrite(sql.GROUPED)
    rewritten = measure()
    bench.report.comparison("clean", "after 1% of the rows were updated")
    for when, times in (("before any compaction", updated), ("after the compaction that scans start", rewritten)):
        for work, before, after in zip(scans, clean, times):
            bench.report.ratio(f"{work}, {when}", before, after, 0.5)


def busy(bench, calls):
    """Reads among writes"""
    calls.prepare_for_writes()
    scans_after_updates(bench, calls)
    add_files_and_fill_memstore(bench, calls)
    files = value(WIDE, "SELECT count(*) FROM widecol.store_files WHERE table_name = 'calls'::regclass")
    bench.report.write(f"\nWith {files} StoreFiles and a filled MemStore, while another connection writes:")
    bench.report.comparison()
    # The writer stores the value that is already there, so that the answers do not depend on its timing.
    rewrites = itertools.cycle([calls.keys(3000) for _ in range(10)])
    rewrite = f"UPDATE calls SET duration = duration WHERE {sql.BY_KEY}"

    def write():
        keys = next(rewrites)
        bench.measure(rewrite, keys)

    reads = [
        ("get one row", sql.GET, calls.keys(30_000)),
        ("a phone's newest ten", sql.NEWEST_TEN, calls.phones(15_000)),
        ("aggregate of one phone", sql.ONE_PHONE, calls.phones(15_000)),
        ("`sum(duration)`", sql.SUM, None),
    ]
    with in_background(write):
        for work, statement, parameters in reads:
            bench.compare(work, statement, parameters, NO_CLIFF)
    same_contents("calls")


def add_files_and_fill_memstore(bench, calls):
    """Three small flushes, then up to 40,000 rows more, which is near the default memstore_flushsize."""
    for _ in range(4):
        execute(WIDE, "SELECT widecol.flush('calls')")
        batches = calls.new_batches(40)
        bench.measure(sql.INSERT_BATCH, batches)


def first_query(side, key):
    """Seconds that a new connection's first get takes, and the private memory that it adds."""
    connection = connect(side)
    pid = connection.info.backend_pid
    before = private_memory(pid)
    started = time.perf_counter()
    connection.execute("SELECT * FROM calls WHERE phone = %s AND started = %s", key).fetchall()
    return connection, time.perf_counter() - started, private_memory(pid) - before


def connections(bench, calls):
    """Many connections, and new ones, with a filled MemStore"""
    calls.prepare_for_writes()
    add_files_and_fill_memstore(bench, calls)
    bench.report.comparison()
    firsts, memory = [], []
    keys = calls.sample("phone, started", 64)
    for side in SIDES:
        with ExitStack() as stack:
            opened = [first_query(side, key) for key in keys]
            for connection, _, _ in opened:
                stack.enter_context(connection)
            firsts.append(sorted(elapsed for _, elapsed, _ in opened)[len(opened) // 2])
            memory.append(sum(added for _, _, added in opened))
    bench.report.ratio("first query of a connection", *firsts)
    bench.report.ratio("private memory that it adds, over 64 connections", *memory, unit=size)
    for clients in (1, 8, 64):
        for work, statement, parameters in [
            ("get", sql.GET, calls.keys(120_000)),
            ("update", sql.UPDATE, calls.keys(60_000)),
            ("insert", sql.INSERT, calls.new_rows(60_000)),
        ]:
            bench.compare(f"{work}, {clients} at a time", statement, parameters, NO_CLIFF, clients=clients)
    bench.report.limit("Extra time for a connection's first query", max(0, firsts[1] - firsts[0]), 0.010, seconds)
    same_contents("calls")


def point_statements(calls, repeats):
    return [
        ("get", sql.GET, calls.keys(repeats)),
        ("newest ten", sql.NEWEST_TEN, calls.phones(repeats)),
        ("update", sql.UPDATE, calls.keys(repeats)),
        ("insert", sql.INSERT, calls.new_rows(repeats)),
    ]


def settings(bench, calls):
    """Other settings"""
    calls.prepare_for_writes()
    bench.report.comparison()
    for work, statement, parameters in point_statements(calls, 15_000):
        bench.compare(f"unprepared: {work}", statement, parameters, NO_CLIFF, prepared=False)
    for work, statement, parameters in point_statements(calls, 3000)[2:]:
        durable = {"synchronous_commit": "on"}
        bench.compare(f"`synchronous_commit` on: {work}", statement, parameters, NO_CLIFF, settings=durable)
    same_contents("calls")

    restart(shared_buffers="128MB")
    plain, wide = calls.load(bench.rows)
    bench.report.ratio("128 MB of `shared_buffers`: `COPY`", plain.seconds, wide.seconds, 1)
    for work, statement, parameters in [("`sum(duration)`", sql.SUM, None), *point_statements(calls, 15_000)]:
        bench.compare(f"128 MB of `shared_buffers`: {work}", statement, parameters, NO_CLIFF)
    same_contents("calls")
    restart()


def load_large(bench, calls):
    """Loads ten times the rows. The ordinary table, which would need longer than all else, gets one in a thousand."""
    path, sample = calls.csv(bench.rows * 10), bench.scratch / "sample.csv"
    program = f"""NR % 1000 == 0 {{ print > "{sample}" }} {{ sum += $5 }} END {{ printf "%.0f %.0f", NR, sum }}"""
    # This also brings the file into the page cache.
    expected = tuple(int(number) for number in run(["awk", "-F,", program, path], PLAIN).split())
    calls.create()
    load(PLAIN, "calls", sample)
    wide = load(WIDE, "calls", path)
    same("the larger table", [expected, execute(WIDE, "SELECT count(*), sum(duration) FROM calls")[0]])
    return wide


def scale(bench, calls):
    """A thousand rows, and ten times the rows"""
    bench.report.comparison()
    plain, wide = calls.load(1000)
    bench.report.ratio("1,000 rows: `COPY`", plain.seconds, wide.seconds, 1)
    bench.compare("1,000 rows: `sum(duration)`", sql.SUM, [()] * 1000, NO_CLIFF)
    for work, statement, parameters in point_statements(calls, 1000):
        bench.compare(f"1,000 rows: {work}", statement, parameters, NO_CLIFF)

    def sizes(loaded):
        keys = calls.keys(50_000)
        return loaded, bench.measure(sql.GET, keys)[1], bench.measure(sql.SUM, sides=[WIDE])[0]

    measured = {bench.rows: sizes(calls.load(bench.rows)[1]), bench.rows * 10: sizes(load_large(bench, calls))}
    calls.create()
    bench.report.table("rows", "`COPY`", "its private memory", "size on disk", "get", "`sum(duration)`")
    for rows, (wide, get, total) in measured.items():
        row = seconds(wide.seconds), size(wide.memory), size(wide.size), seconds(get), seconds(total)
        bench.report.row(f"{rows:,}", *row)
    (small, small_get, _), (large, large_get, _) = measured.values()
    times = "{:.3g} times".format
    bench.report.limit("Load time for ten times the rows", large.seconds / small.seconds, 12, times)
    bench.report.limit("Get latency for ten times the rows", large_get / small_get, 1.5, times)
    bench.report.limit("Private memory of the larger load", large.memory, 256 * 2**20, size)


def hop(bench, calls):
    """The extra hop: a fifth of the rows on three shards, each in another database of this cluster"""
    rows = bench.rows // 5
    _, local = calls.load(rows)
    servers = ["shard1", "shard2", "shard3"]
    with connect() as connection:
        connection.execute("CREATE EXTENSION IF NOT EXISTS postgres_fdw; CREATE EXTENSION IF NOT EXISTS dblink")
        address = f"host '{connection.info.host}', port '{connection.info.port}'"
        for server in servers:
            connection.execute(f"DROP DATABASE IF EXISTS {server} (FORCE)")
            connection.execute(f"CREATE DATABASE {server}")
            with connect(dbname=server) as shard:
                shard.execute("CREATE EXTENSION widecol_fdw; CREATE SERVER widecol FOREIGN DATA WRAPPER widecol_fdw")
            connection.execute(
                f"""CREATE SERVER {server} FOREIGN DATA WRAPPER postgres_fdw OPTIONS ({address}, dbname '{server}');
                    CREATE USER MAPPING FOR CURRENT_USER SERVER {server}"""
            )
    copy = f"COPY calls FROM '{calls.csv(rows)}' (FORMAT csv)"
    create = f"CREATE FOREIGN TABLE calls ({sql.COLUMNS}) SERVER widecol OPTIONS (rowkey '{sql.KEY}')"
    execute("sharded", f"CREATE SCHEMA sharded; {create}; {copy}")
    distributing = timed("sharded", f"SELECT widecol.distribute('calls', '{{{','.join(servers)}}}', '{{15, 17}}')")
    execute("sharded", "TRUNCATE calls")
    bench.report.comparison("local", "through `postgres_fdw`")
    bench.report.ratio("`COPY`", local.seconds, timed("sharded", copy))
    for work, statement, parameters in [
        ("`sum(duration)`", sql.SUM, None),
        ("count and sum over a sixth of the keys", sql.RANGE_SUM, None),
        ("grouped by phone, which the shards can compute", sql.BY_PHONE, None),
        *point_statements(calls, 6000),
        ("insert 1,000 rows in a statement", sql.INSERT_BATCH, calls.new_batches(60)),
    ]:
        bench.compare(work, statement, parameters, sides=(WIDE, "sharded"))
    bench.report.write(f"\n`widecol.distribute` moved the filled table at {rows / distributing:,.0f} rows a second.")
