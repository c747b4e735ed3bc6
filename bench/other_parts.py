"""The parts that bring their own data. A part's docstring is its heading in the report."""

import bz2
import csv
import random
from pathlib import Path

from .call_parts import NO_CLIFF
from .harness import PLAIN, SIDES, WIDE, create, disk_size, execute, load, same, same_contents, value
from .report import seconds, size, verdict

FIELDS = [f"field{number}" for number in range(10)]


def hundred_characters(seed):
    """Base64 of hashes, so that it compresses as badly as YCSB's random values."""
    return (
        f"left(replace(encode(sha512(int8send({seed})) || sha512(int8send(-1 - {seed})), 'base64'), E'\\n', ''), 100)"
    )


def ycsb_scripts(rows):
    """A key is a scrambled record number, as in YCSB. pgbench's zipfian needs a skew above 1, where YCSB has 0.99."""

    def key(number):
        return f"\\set key 1000000000000 + ({number}) * 2654435761 % 999999999989\n"

    popular = key(f"random_zipfian(1, {rows}, 1.001)")
    filler = "\\set a random(1000000000, 9999999999)\n"
    read = "SELECT * FROM usertable WHERE key = :key;\n"
    update = filler + "UPDATE usertable SET field3 = repeat(:a, 10) WHERE key = :key;\n"
    # Variables outlive a transaction, so "last" counts the records that exist.
    insert = "\\set last :last + 1\n" + key(":last") + filler
    insert += f"INSERT INTO usertable VALUES (:key, {', '.join('repeat(:a, 10)' for _ in FIELDS)});\n"
    latest = key(f":last + 1 - random_zipfian(1, {rows}, 1.001)") + read
    scan = popular + "\\set n random(1, 100)\nSELECT * FROM usertable WHERE key >= :key ORDER BY key LIMIT :n;\n"
    return {
        "A: half reads, half updates": [(popular + read, 50), (popular + update, 50)],
        "B: 95% reads, 5% updates": [(popular + read, 95), (popular + update, 5)],
        "C: reads": [(popular + read, 100)],
        "D: 95% reads of the latest, 5% inserts": [(latest, 95), (insert, 5)],
        "E: 95% short scans, 5% inserts": [(scan, 95), (insert, 5)],
        "F: half reads, half read-modify-writes": [(popular + read, 50), (popular + read + update, 50)],
    }


def ycsb(bench, _):
    """YCSB through pgbench: a tenth of the rows, 1 KB each, zipfian keys"""
    rows = max(100, bench.rows // 10)
    create("usertable", "key text, " + ", ".join(f"{field} text" for field in FIELDS), "key")
    fields = ", ".join(hundred_characters(f"(i * 10 + {number})") for number in range(10))
    records = f"SELECT 1000000000000 + i * 2654435761 % 999999999989, {fields} FROM generate_series(1::int8, {rows}) i"
    bench.report.comparison()
    bench.compare_loads("usertable", bench.export("ycsb", records))
    for work, scripts in ycsb_scripts(rows).items():
        count = bench.repeats(20_000 if work.startswith("E") else 100_000)
        last = value(PLAIN, "SELECT count(*) FROM usertable")
        times = [bench.pgbench(side, scripts, f"--transactions={count}", f"--define=last={last}") for side in SIDES]
        bench.report.ratio(work, *times, NO_CLIFF)
    same_contents("usertable")
    # pgbench discards answers, so its reads are checked here.
    keys = execute(PLAIN, "SELECT key FROM usertable TABLESAMPLE bernoulli (10) REPEATABLE (1) LIMIT 1000")
    bench.measure("SELECT * FROM usertable WHERE key = $1", keys)
    bench.measure("SELECT * FROM usertable WHERE key >= $1 ORDER BY key LIMIT 50", keys)


def sensors(bench, _):
    """Sensor readings: floats under a rising key"""
    create("readings", "at timestamptz, sensor integer, celsius float8, humidity real, volts float8", "at, sensor")
    ticks = max(10, bench.rows // 100)
    at = "timestamptz '2026-01-01' + {} * interval '10 s'"
    readings = f"""
        SELECT {at.format("(i / 100)")}, i % 100, round((20 + 5 * sin(i / 1e5 + i % 100))::numeric, 2),
               round((50 + 20 * cos(i / 3e5) + hashint4(i) % 10 / 10.0)::numeric, 1), 3.3 + hashint4(i) / 2e10::float8
        FROM generate_series(0, {ticks * 100 - 1}) i"""
    bench.report.comparison()
    bench.compare_loads("readings", bench.export("readings", readings))
    draw = random.Random(1)
    keys = [(draw.randrange(ticks), draw.randrange(100)) for _ in range(bench.repeats(30_000))]
    tick = at.format("$1::integer")
    for work, statement, parameters in [
        ("get one reading", f"SELECT * FROM readings WHERE at = {tick} AND sensor = $2", keys),
        ("the newest 100", "SELECT * FROM readings ORDER BY at DESC, sensor DESC LIMIT 100", [()] * len(keys)),
        (
            "one sensor over an hour",
            f"""SELECT min(celsius), max(celsius) FROM readings
                WHERE at >= {tick} AND at < {tick} + interval '1 hour' AND sensor = $2""",
            keys[: max(6, len(keys) // 30)],
        ),
        (
            "average and maximum by sensor",
            "SELECT sensor, round(avg(celsius)::numeric, 5), max(volts) FROM readings GROUP BY sensor",
            None,
        ),
        ("count above a threshold", "SELECT count(*) FROM readings WHERE celsius > 24.9", None),
        ("correct one reading", f"UPDATE readings SET celsius = 0 WHERE at = {tick} AND sensor = $2", keys),
        (
            "append one reading",
            f"INSERT INTO readings VALUES ({tick}, $2, 21.5, 48, 3.31)",
            [(ticks + number // 100, number % 100) for number in range(len(keys))],
        ),
    ]:
        bench.compare(work, statement, parameters, NO_CLIFF)
    same_contents("readings")


def write_unihan_cells(path, limit):
    cells = []
    for source in sorted(Path("/usr/share/unicode").glob("Unihan_*.txt.bz2")):
        with bz2.open(source, "rt", encoding="utf-8") as lines:
            cells += [line.rstrip("\n").split("\t") for line in lines if line.startswith("U+")]
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(cells[:: -(-len(cells) // limit)])


def unihan(bench, _):
    """Unihan properties as a `'*'` family"""
    triples = bench.scratch / "triples.csv"
    write_unihan_cells(triples, bench.rows)
    execute(
        "triples",
        """DROP SCHEMA IF EXISTS triples CASCADE; CREATE SCHEMA triples;
           CREATE TABLE unihan (code text, property text, value text, PRIMARY KEY (code, property))""",
    )
    loads = {"triples": load("triples", "unihan", triples)}
    create("unihan", "code text, properties jsonb OPTIONS (family 'p', qualifier '*')", "code")
    maps = bench.export("maps", "SELECT code, jsonb_object_agg(property, value) FROM triples.unihan GROUP BY code")
    loads |= {side: load(side, "unihan", maps) for side in SIDES}
    same_contents("unihan")

    def by_side(on_triples, on_map):
        return {"triples": on_triples, PLAIN: on_map, WIDE: on_map}

    one = by_side(
        "SELECT value FROM unihan WHERE code = $1 AND property = $2",
        "SELECT properties ->> $2::text FROM unihan WHERE code = $1",
    )
    every = by_side(
        "SELECT count(value), max(value) FROM unihan WHERE property = 'kMandarin'",
        "SELECT count(properties ->> 'kMandarin'), max(properties ->> 'kMandarin') FROM unihan",
    )
    cells = execute(
        "triples",
        f"SELECT code, property FROM unihan ORDER BY hashtext(code || property) LIMIT {bench.repeats(30_000)}",
    )
    for baseline, name in ((PLAIN, "`jsonb` column"), ("triples", "three columns")):
        bench.report.comparison(name)
        bench.report.ratio(f"{name}: `COPY`, until flushed", loads[baseline].seconds, loads[WIDE].seconds, 1)
        bench.report.ratio(f"{name}: size on disk", loads[baseline].size, loads[WIDE].size, unit=size)
        bench.compare(f"{name}: one property of one row", one, cells, NO_CLIFF, sides=(baseline, WIDE))
        bench.compare(f"{name}: one property of all rows", every, target=NO_CLIFF, sides=(baseline, WIDE))


def counters(bench, _):
    """Sixteen connections add to one row, with `synchronous_commit` on"""
    create("hits", "page integer, n bigint OPTIONS (counter 'true')", "page")
    for side in SIDES:
        execute(side, "INSERT INTO hits VALUES (1, 0)")
    add = {PLAIN: "UPDATE hits SET n = n + 1 WHERE page = 1", WIDE: "INSERT INTO hits VALUES (1, 1)"}
    adds = [()] * bench.repeats(30_000)
    bench.report.comparison()
    bench.compare("time between commits", add, adds, 3, clients=16, settings={"synchronous_commit": "on"})
    same("the counter", [len(adds)] + [value(side, "SELECT n FROM hits") for side in SIDES])
    bench.compare("read the counter afterwards", "SELECT n FROM hits WHERE page = 1", adds)


def mixed_scripts(rows):
    """Each script keeps the set of keys."""
    key = f"\\set id random(1, {rows})\n"
    return [
        (key + "SELECT * FROM accounts WHERE id = :id;", 40),
        (key + "UPDATE accounts SET n = n + 1, note = md5(n::text) WHERE id = :id;", 40),
        (key + "SELECT sum(n) FROM accounts WHERE id BETWEEN :id AND :id + 100;", 5),
        (
            key
            + """WITH gone AS (DELETE FROM accounts WHERE id = :id RETURNING id, n)
                 INSERT INTO accounts SELECT id, n, md5(id::text) FROM gone;""",
            15,
        ),
    ]


def mixed_interval(bench, side, rows, duration, seed):
    """Transactions a second, and the p99 latency in seconds of a sample of them."""
    logging = ["--log", "--sampling-rate=0.1", f"--log-prefix={bench.scratch / 'latencies'}"]
    each = bench.pgbench(side, mixed_scripts(rows), f"--time={duration}", f"--random-seed={seed}", *logging, clients=4)
    latencies = []
    for log in bench.scratch.glob("latencies.*"):
        with open(log) as lines:
            latencies += [int(line.split()[2]) for line in lines]
        log.unlink()
    return 1 / each, sorted(latencies)[len(latencies) * 99 // 100] / 1e6


def mixed(bench, _):
    """A long mixed load on four connections: gets, range sums, updates, and deletes with a new insert"""
    rows = max(100, bench.rows // 5)
    create("accounts", "id bigint, n bigint, note text", "id")
    path = bench.export("accounts", f"SELECT i, 0, md5(i::text) FROM generate_series(1, {rows}) i")
    step = max(1, bench.duration // 10)
    for side in SIDES:
        load(side, "accounts", path)
    ordinary, ordinary_p99 = mixed_interval(bench, PLAIN, rows, max(1, step // 3), 0)
    bench.report.table("seconds", "transactions a second", "p99", "StoreFiles", "size")
    rates = []
    for number in range(1, 11):
        rate, p99 = mixed_interval(bench, WIDE, rows, step, number)
        files = value(WIDE, "SELECT count(*) FROM widecol.store_files WHERE table_name = 'accounts'::regclass")
        stored = size(disk_size(WIDE, "accounts"))
        bench.report.row(number * step, f"{rate:,.0f}", seconds(p99), files, stored)
        rates.append(rate)
    same("the keys", [execute(side, "SELECT count(*), sum(id) FROM accounts") for side in SIDES])
    share = rates[-1] / rates[0]
    bench.report.write(f"\nThe last interval ran at {share:.0%} of the first (target 80%, {verdict(share >= 0.8)}).")
    bench.report.write(
        f"An ordinary table ran {ordinary:,.0f} transactions a second, with p99 {seconds(ordinary_p99)}."
    )
