"""The call records of workload/calls.sql: their table, sample keys, and the statements that several parts time."""

import re

from .harness import PLAIN, ROOT, SIDES, WIDE, create, execute, load, run, settle

KEY = "phone, started DESC"
COLUMNS = re.sub(r"\s+", " ", re.search(r"calls \((.*?)\n\)", (ROOT / "workload/demo.sql").read_text(), re.DOTALL)[1])
NAMES = [column.split()[0] for column in COLUMNS.split(", ")]

SIXTH = "phone >= '15' AND phone < '16'"
BY_KEY = "phone = $1 AND started = $2"
SUM = "SELECT sum(duration) FROM calls"
GROUPED = "SELECT plan, count(*), sum(duration), sum(charge) FROM calls GROUP BY plan"
BY_PHONE = "SELECT phone, sum(charge) FROM calls GROUP BY phone"
RANGE_SUM = f"SELECT count(*), sum(duration) FROM calls WHERE {SIXTH}"
HANDED_OVER = f"""SELECT sum(octet_length(peer) + octet_length(imei) + octet_length(plan))
    FROM (SELECT peer, imei, plan FROM calls WHERE {SIXTH} OFFSET 0) handed_over"""
GET = f"SELECT * FROM calls WHERE {BY_KEY}"
ONE_PHONE = "SELECT count(*), sum(duration), sum(charge) FROM calls WHERE phone = $1"
NEWEST_TEN = "SELECT * FROM calls WHERE phone = $1 ORDER BY started DESC LIMIT 10"
UPDATE = f"UPDATE calls SET duration = duration + 1 WHERE {BY_KEY}"
DELETE = f"DELETE FROM calls WHERE {BY_KEY}"
INSERT = f"INSERT INTO calls VALUES ({', '.join(f'${number}' for number in range(1, len(NAMES) + 1))})"
INSERT_BATCH = f"INSERT INTO calls SELECT {', '.join(NAMES)} FROM public.batches WHERE batch = $1"


class Calls:
    """Loads the records when a part first needs them. directory keeps their CSV files, if it is given."""

    def __init__(self, bench, directory):
        self.bench = bench
        self.directory = (directory or bench.scratch).resolve()
        self.directory.mkdir(parents=True, exist_ok=True)
        self.draws = 0
        self.forget()

    def forget(self):
        self.loads = None
        self.written = False

    def csv(self, rows):
        path = self.directory / f"calls{rows}.csv"
        if not path.exists():
            script, unfinished = ROOT / "workload/calls.sql", path.with_suffix(".part")
            run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-v", f"rows={rows}", "-o", unfinished, "-f", script], PLAIN)
            unfinished.rename(path)
        return path

    def create(self):
        self.forget()
        create("calls", COLUMNS, KEY)

    def load(self, rows):
        """Loads new tables, and returns what that cost on each side."""
        self.create()
        return [load(side, "calls", self.csv(rows)) for side in SIDES]

    def prepare(self):
        """Leaves the full-size tables at rest, with whatever earlier parts wrote. Returns what their load cost."""
        if not self.loads:
            self.loads = self.load(self.bench.rows)
        elif self.written:
            execute(WIDE, "SELECT widecol.flush('calls')")
            execute(WIDE, "SELECT widecol.compact('calls', major => true)")
            for side in SIDES:
                settle(side, "calls")
        self.written = False
        return self.loads

    def prepare_for_writes(self):
        loads = self.prepare()
        self.written = True
        return loads

    def draw(self, columns, count):
        """A query for distinct rows in random order: other rows at each call, and the same ones in each run."""
        self.draws += 1
        order = f"hashtextextended(phone || extract(epoch FROM started), {self.draws})"
        share = f"least(100, {count} * 150.0 / (SELECT reltuples FROM pg_class WHERE oid = 'calls'::regclass) + 0.01)"
        sample = f"TABLESAMPLE bernoulli ({share}) REPEATABLE ({self.draws})"
        return f"SELECT {columns} FROM calls {sample} ORDER BY {order} LIMIT {count}"

    def sample(self, columns, count):
        return execute(PLAIN, self.draw(columns, count))

    def keys(self, repeats):
        return self.sample("phone, started", self.bench.repeats(repeats))

    def phones(self, repeats):
        return self.sample("phone", self.bench.repeats(repeats))

    def later_calls(self, count):
        """A query for new records: calls like the stored ones, made after all of them."""
        started = f"timestamptz '2026-06-01' + interval '{self.draws} days' + row_number() OVER () * interval '1 ms'"
        columns = [f"{started} AS started" if name == "started" else name for name in NAMES]
        return f"SELECT {', '.join(columns)} FROM ({self.draw('*', count)}) drawn"

    def new_rows(self, repeats):
        return execute(PLAIN, self.later_calls(self.bench.repeats(repeats)))

    def new_batches(self, repeats):
        """Stages batches of 1,000 new records for INSERT_BATCH."""
        count = max(6, min(self.bench.repeats(repeats), self.bench.rows // 1000))
        execute(
            PLAIN,
            f"""DROP TABLE IF EXISTS public.batches;
                CREATE TABLE public.batches AS
                SELECT (row_number() OVER () - 1) / 1000 AS batch, *
                FROM ({self.later_calls(count * 1000)}) later;
                CREATE INDEX ON public.batches (batch);
                ANALYZE public.batches""",
        )
        return [(batch,) for batch in range(count)]
