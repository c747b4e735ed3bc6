"""Uses binary COPY, a pipeline and a server-side cursor on one table. Arguments: connection string, table."""

import sys
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import psycopg

TYPES = ["int8", "int4", "text", "numeric", "timestamptz", "bytea"]


def record(number):
    name = None if number % 7 == 0 else f"naïve\t{number}"
    at = datetime(2026, 1, 1, tzinfo=timezone.utc) + timedelta(microseconds=number * 1_000_003)
    return (number, -number, name, Decimal(number) / 8, at, bytes([0, number % 256]))


def binary_copy(connection, table):
    rows = [record(number) for number in range(5000)]
    with connection.cursor() as cursor:
        with cursor.copy(f"COPY {table} FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(TYPES)
            for row in reversed(rows):
                copy.write_row(row)
        with cursor.copy(f"COPY (SELECT * FROM {table} ORDER BY id) TO STDOUT (FORMAT binary)") as copy:
            copy.set_types(TYPES)
            assert list(copy.rows()) == rows


def pipeline(connection, table):
    insert = f"INSERT INTO {table} VALUES (%s, %s, %s, %s, %s, %s)"
    numbers = range(5000, 5200)
    with connection.pipeline():
        reads = []
        for number in numbers:
            connection.execute(insert, record(number))
            connection.execute(f"UPDATE {table} SET n = n - 1 WHERE id = %s", [number])
            reads.append(connection.execute(f"SELECT n FROM {table} WHERE id = %s", [number], binary=True))
    assert [read.fetchall() for read in reads] == [[(-number - 1,)] for number in numbers]

    # The statements of a pipeline are one transaction, so the error takes the insert with it.
    try:
        with connection.pipeline():
            connection.execute(insert, record(9000))
            connection.execute(insert, (None, *record(9001)[1:]))
    except psycopg.errors.NotNullViolation:
        pass
    assert connection.execute(f"SELECT count(*), max(id) FROM {table}").fetchone() == (5200, 5199)


def server_side_cursor(connection, table):
    with connection.transaction(), connection.cursor("reader", scrollable=True) as cursor:
        cursor.execute(f"SELECT * FROM {table} WHERE id >= %s AND id < %s ORDER BY id", [100, 4000])
        assert cursor.fetchmany(1000) == [record(number) for number in range(100, 1100)]
        assert connection.execute(f"DELETE FROM {table} WHERE id % 2 = 0").rowcount == 2600
        cursor.scroll(-10)
        assert cursor.fetchall() == [record(number) for number in range(1090, 4000)]


with psycopg.connect(sys.argv[1], autocommit=True) as database:
    for step in (binary_copy, pipeline, server_side_cursor):
        step(database, sys.argv[2])
