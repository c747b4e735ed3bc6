# Moves and splits: what goes on during one, what arrives, and a server killed at each step.
# With WIDECOL_LONG_TESTS=1 each of the three servers is killed at each step, instead of one in turn.

use strict;
use warnings;

use ShardTest qw(start_servers open_session send_sql ask close_session wait_until);
use Test::More;
use WidecolTest qw(same_rows);

my @nodes = start_servers();
my ( $node, $s1, $s2 ) = @nodes;

sub query {
    my ($sql) = @_;
    return $node->safe_psql( 'postgres', $sql );
}

# A row in "gate" stops that server at a kind of DDL, or at a change to the list of leftovers.
$_->safe_psql( 'postgres', <<~'SQL' ) for @nodes;
    CREATE TABLE gate (step text);
    CREATE FUNCTION pass(text) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        WHILE EXISTS (SELECT FROM public.gate WHERE step = $1) LOOP
            PERFORM pg_sleep(0.01);
        END LOOP;
    END
    $$;
    CREATE FUNCTION pass_ddl() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM public.pass(tg_tag); END $$;
    CREATE EVENT TRIGGER gate ON ddl_command_end EXECUTE FUNCTION pass_ddl();
    CREATE FUNCTION pass_row() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM public.pass(tg_op || ' ' || coalesce(new.server, old.server));
        RETURN NULL;
    END
    $$;
    CREATE TRIGGER gate AFTER INSERT OR DELETE ON widecol.shard_leftovers FOR EACH ROW EXECUTE FUNCTION pass_row();
    SQL

# psql is told to quit, because a server that starts meanwhile would hold its input open.
sub start_until {
    my ( $call, $server, $step ) = @_;
    my $session = open_session($node);
    $server->safe_psql( 'postgres', "INSERT INTO gate VALUES ('$step')" );
    send_sql( $session, "SELECT widecol.$call;\n\\q" );
    wait_until( $server, q{EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep')} );
    return $session;
}

sub let_go {
    my ( $session, $server ) = @_;
    $server->safe_psql( 'postgres', 'DELETE FROM gate' );
    return close_session($session);
}

my $writes = 0;

sub write_everywhere {
    $writes++;
    query( join q{}, map { "UPDATE $_ SET v = v + 1; INSERT INTO $_ VALUES (10 * $writes + 1, 0);" } qw(t plain) );
    return;
}

my $kills = 0;

sub kill_at {
    my ( $call, $server, $step, $victim ) = @_;
    my $name    = sprintf '%s, %s killed at "%s" on %s', $call, $victim->name, $step, $server->name;
    my $session = start_until( $call, $server, $step );
    $victim->stop('immediate');
    $victim->start;
    let_go( $session, $server );
    write_everywhere();
    same_rows( $node, 'TABLE t', 'TABLE plain', "$name: nothing is lost or doubled" );

    query("SELECT widecol.$call") if $call !~ /^distribute/ || !query('SELECT count(*) FROM widecol.shards');
    same_rows( $node, 'TABLE t', 'TABLE plain', "$name: the next call keeps the rows" );
    my $relations =
      q{SELECT string_agg(relkind::text, '') FROM pg_class WHERE relname ~ '^t_' AND relkind IN ('f', 'v')};
    is( join( q{ }, map { $_->safe_psql( 'postgres', $relations ) } $s1, $s2 ),
        query(<<~'SQL'), "$name: and finishes" );
        SELECT repeat('f', (count(*) FILTER (WHERE server = 's1'))::integer) || ' '
               || repeat('f', (count(*) FILTER (WHERE server = 's2'))::integer)
        FROM widecol.shards
        SQL
    return;
}

sub victims {
    return $ENV{WIDECOL_LONG_TESTS} ? @nodes : $nodes[ $kills++ % @nodes ];
}

sub server_of {
    my ($key) = @_;
    return query( "SELECT server FROM widecol.shards WHERE coalesce(start_key::integer <= $key, true)"
          . ' ORDER BY shard DESC LIMIT 1' ) eq 's1' ? ( $s1, $s2 ) : ( $s2, $s1 );
}

query('CREATE TABLE plain AS SELECT i * 10 AS k, 0 AS v FROM generate_series(1, 300) i');
for my $step ( [ $s2, 'CREATE FOREIGN TABLE' ], [ $node, 'DROP FOREIGN TABLE' ] ) {
    for my $victim ( victims() ) {
        query(<<~'SQL');
            SELECT count(*) FROM widecol.shards s, widecol.on_shards(table_name, 'DROP FOREIGN TABLE %s') WHERE s.shard = 1;
            DROP TABLE IF EXISTS t;
            CREATE FOREIGN TABLE t (k integer, v integer) SERVER widecol OPTIONS (rowkey 'k');
            INSERT INTO t TABLE plain;
            SQL
        kill_at( q{distribute('t', '{s1, s2}', '{1000}')}, @{$step}, $victim );
    }
}

for my $step (
    [ coordinator => 'INSERT target' ],           # before anything
    [ target      => 'CREATE FOREIGN TABLE' ],    # the copy has begun
    [ source      => 'COMMENT' ],                 # it is whole
    [ coordinator => 'DELETE target' ],           # it has committed, and the switch has not
    [ source      => 'DROP FOREIGN TABLE' ],      # the switch has committed
    [ coordinator => 'DELETE source' ],           # the old copy is gone
  )
{
    for my $victim ( victims() ) {
        my ( $source, $target ) = server_of(0);
        my %servers = ( coordinator => $node, source => $source, target => $target );
        my $gate    = $step->[1] =~ s/(source|target)/$servers{$1}->name/er;
        kill_at( sprintf( q{move_shard('t', 1, '%s')}, $target->name ), $servers{ $step->[0] }, $gate, $victim );
        is( ( server_of(0) )[0]->name, $target->name, 'the shard has moved' );
    }
}

my $key = 3000;
for my $step (
    [ source      => 'CREATE VIEW' ],             # the views have not committed
    [ coordinator => 'ALTER TABLE' ],             # the new bounds have not
    [ target      => 'CREATE FOREIGN TABLE' ],    # the upper half is on its way
    [ source      => 'CREATE FOREIGN TABLE' ],    # the lower half is
    [ source      => 'DROP VIEW' ],               # both have arrived
  )
{
    for my $victim ( victims() ) {
        my ( $source, $target ) = server_of( $key -= 100 );
        my %servers = ( coordinator => $node, source => $source, target => $target );
        kill_at(
            sprintf( q{split_shard('t', '%d', '%s')}, $key, $target->name ),
            $servers{ $step->[0] },
            $step->[1], $victim
        );
        is(
            join( q{ }, map { ( server_of($_) )[0]->name } $key - 1, $key ),
            $source->name . q{ } . $target->name,
            'the upper half has moved'
        );
    }
}

# While the keys from 500 to 1000 move, all keys can be read and all others written.
my ( undef, $target ) = server_of(0);
my $mover  = start_until( sprintf( q{split_shard('t', '500', '%s')}, $target->name ), $target, 'CREATE FOREIGN TABLE' );
my $writer = open_session($node);
same_rows( $node, 'TABLE t', 'TABLE plain', 'reads go on during a move' );
my $others = 'UPDATE %1$s SET v = -1 WHERE k < 500 OR k >= 1000; INSERT INTO %1$s VALUES (2, 2), (2002, 2)';
is( ask( $writer, 'BEGIN;' . sprintf( $others, 't' ) . '; COMMIT' ), q{}, 'so do writes to other ranges' );
query( sprintf $others, 'plain' );

# The sixth run is the one for which the plan cache would try a generic plan.
is( ask( $writer, 'PREPARE touch (integer) AS UPDATE t SET v = v WHERE k = $1' . '; EXECUTE touch(2)' x 7 ),
    q{}, 'prepared ones too' );
my $held = 'UPDATE %1$s SET v = -2 WHERE k BETWEEN 600 AND 700; INSERT INTO %1$s VALUES (602, 2);';
send_sql( $writer, sprintf $held, 't' );
wait_until( $node, q{EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'relation')} );
is( let_go( $mover, $target ) . close_session($writer), "\n", 'a write to the range waits, and then succeeds' );
query( sprintf $held, 'plain' );
same_rows( $node, 'TABLE t', 'TABLE plain', 'it is on the new server' );

my ( $source, $other ) = server_of(0);
$mover = start_until( sprintf( q{move_shard('t', 1, '%s')}, $other->name ), $node, 'DELETE ' . $other->name );
query(q{SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE query ~ '^SELECT widecol.move_shard'});
wait_until( $node, q{NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'widecol shard mover')} );
like( let_go( $mover, $node ), qr/canceling statement/, 'a cancel stops a move' );
is( ( server_of(0) )[0]->name, $source->name, 'and leaves the shard where it was' );

# Every kind of rowkey is cut at the same places as in an ordinary table.
for my $case (
    [ 'k text',                 q{rowkey 'reverse(k)'},          q{'k' || i}, 'k3', 'k6' ],
    [ 'k text COLLATE "POSIX"', q{rowkey 'k', salt_buckets '4'}, q{'k' || i}, 'k3', 'k6' ],
    [ 'k numeric',              q{rowkey 'k DESC', splits '7'},  'i * 0.50',  '3',  '30.5' ],
    [
        'k timestamptz',
        q{rowkey 'k', ttl '100 years', ttl_column 'k'},
        q{'2024-01-01'::timestamptz + i * interval '1 day'},
        '02/01/2024', '03/02/2024'
    ],
  )
{
    my ( $column, $options, $value, $first, $upper ) = @{$case};
    query(<<~"SQL");
        DROP TABLE IF EXISTS "Odd 'name'", model;
        CREATE FOREIGN TABLE "Odd 'name'" ($column, n bigint OPTIONS (counter 'true')) SERVER widecol OPTIONS ($options);
        INSERT INTO "Odd 'name'" SELECT $value, 1 FROM generate_series(1, 99) i, generate_series(1, 2);
        CREATE TABLE model AS SELECT k, n + 5 AS n FROM "Odd 'name'";
        SET datestyle = 'SQL, DMY';
        SELECT widecol.distribute('"Odd ''name''"', '{s1, s2}', '{$first}');
        SELECT widecol.split_shard('"Odd ''name''"', '$upper', 's1');
        INSERT INTO "Odd 'name'" SELECT k, 5 FROM model;
        SQL
    same_rows( $node, q{TABLE "Odd 'name'"}, 'TABLE model', "keys and counters under $options" );
}

query(<<~'SQL');
    CREATE FOREIGN TABLE lasting (
        k integer, tags jsonb OPTIONS (family 'long', qualifier '*'), brief text OPTIONS (family 'brief'), v text, at timestamptz
    ) SERVER widecol OPTIONS (rowkey 'k', timestamp_column 'at', ttl '1 day', "long.ttl" 'forever', "brief.ttl" '1 hour');
    INSERT INTO lasting VALUES (1, '{"a": 1, "b": 2}', NULL, NULL, '2020-01-01'), (2, NULL, 'x', NULL, NULL);
    ALTER FOREIGN TABLE lasting DROP tags, DROP brief;
    CREATE TABLE lasting_model AS TABLE lasting;
    SELECT widecol.distribute('lasting', '{s1}', '{}');
    SELECT widecol.move_shard('lasting', 1, 's2');
    SQL
same_rows( $node, 'TABLE lasting', 'TABLE lasting_model', 'a row that only a dropped family keeps alive moves too' );

# The clock of this table runs years ahead of the shard's: it takes an empty page of rows with such a stamp.
query(<<~'SQL');
    BEGIN;
    CREATE FOREIGN TABLE early (k integer, v text, at timestamptz) SERVER widecol OPTIONS (rowkey 'k', timestamp_column 'at');
    SELECT widecol.shard_import('early', '\x010001008080808080808008');
    COMMIT;
    INSERT INTO early VALUES (1, 'before');
    SELECT widecol.distribute('early', '{s1}', '{}');
    INSERT INTO early VALUES (1, 'after');
    SQL
is( query(q{SELECT v, at > now() + interval '1 year' FROM early}),
    'after|t', 'a put wins on a server whose clock is behind' );

# Each transaction adds 1 somewhere and reads all rows, while shards move and split.
query(<<~'SQL');
    CREATE FOREIGN TABLE hits (k integer, n bigint OPTIONS (counter 'true')) SERVER widecol OPTIONS (rowkey 'k');
    INSERT INTO hits SELECT i, 0 FROM generate_series(1, 100) i;
    SELECT widecol.distribute('hits', '{s1, s2}', '{50}');
    CREATE TABLE sent (k integer);
    CREATE TABLE finished ();
    CREATE PROCEDURE hit() LANGUAGE plpgsql AS $$
    DECLARE
        key integer := 1;
    BEGIN
        WHILE NOT EXISTS (TABLE finished) LOOP
            key := key * 37 % 101;
            INSERT INTO hits VALUES (key, 1);
            INSERT INTO sent VALUES (key);
            COMMIT;
            ASSERT (SELECT count(*) FROM hits) = 100;
            COMMIT;
            PERFORM pg_sleep(0.005);
        END LOOP;
    END
    $$;
    SQL
my @hitters = map { open_session($node) } 1 .. 2;
send_sql( $_, "CALL hit();\n\\q" ) for @hitters;
wait_until( $node, 'EXISTS (TABLE sent)' );
query(<<~'SQL');
    SELECT widecol.move_shard('hits', 1, 's2');
    SELECT widecol.split_shard('hits', '75', 's1');
    SELECT widecol.move_shard('hits', 1, 's1');
    INSERT INTO finished DEFAULT VALUES;
    SQL
is( join( q{}, map { close_session($_) } @hitters ), q{}, 'no read or write fails while shards move' );
same_rows(
    $node,
    'SELECT * FROM hits WHERE n > 0',
    'SELECT k, count(*) FROM sent GROUP BY k',
    'and each write counts once'
);

# These rows fill several pages.
query(<<~'SQL');
    CREATE FOREIGN TABLE history (k integer, v text, at timestamptz)
        SERVER widecol OPTIONS (rowkey 'k', timestamp_column 'at', versions '3', keep_deleted_cells 'true');
    INSERT INTO history VALUES (1, 'deleted', '2020-01-01');
    INSERT INTO history VALUES (-1, NULL, '2020-01-01'), (-2, NULL, '2020-01-01');
    DELETE FROM history;
    INSERT INTO history VALUES (-2, NULL, '2022-01-01');
    DELETE FROM history;
    INSERT INTO history VALUES (-2, 'again', '2023-01-01');
    INSERT INTO history SELECT i, repeat(md5(i::text), 3000) FROM generate_series(2, 200) i;
    CREATE TABLE history_model AS SELECT k, md5(v), at FROM history;
    SELECT widecol.distribute('history', '{s1}', '{}');
    SQL
my $old = open_session($node);
ask( $old, 'BEGIN; SELECT count(*) FROM t' );
query(q{SELECT widecol.move_shard('history', 1, 's2')});
is( ask( $old, 'SELECT count(*) FROM history; COMMIT' ), 200, 'a large shard shows to an older snapshot' );
close_session($old);
same_rows( $node, 'SELECT k, md5(v), at FROM history', 'TABLE history_model', 'it is whole' );
is( $s2->safe_psql( 'postgres', q{SET widecol.as_of = '2021-01-01'; SELECT k, v FROM history_1 ORDER BY k} ),
    "-2|\n-1|\n1|deleted", 'and has its deleted cells and keys' );

done_testing();
