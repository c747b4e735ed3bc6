# A table spread over three clusters keeps its meaning, and uses only the servers that it needs.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use ShardTest qw(start_servers open_session ask close_session);
use Test::More;
use WidecolTest qw(same_rows sql_fails);

my ( $node, $s1, $s2 ) = start_servers( s1 => 'log_statement = all', s2 => 'log_statement = all' );

sub query {
    my ($sql) = @_;
    return $node->safe_psql( 'postgres', $sql );
}

# The statements that reach each shard server while the SQL runs.
sub statements_of {
    my ($sql)  = @_;
    my @starts = map { -s $_->logfile } $s1, $s2;
    query($sql);
    return map { scalar slurp_file( $_->logfile, shift @starts ) } $s1, $s2;
}

sub count_of {
    my ( $pattern, $text ) = @_;
    return scalar( () = $text =~ /$pattern/g );
}

sub still_the_same {
    my ($when) = @_;
    same_rows( $node, 'TABLE calls',      'TABLE plain',       "the rows $when" );
    same_rows( $node, 'TABLE call_cells', 'TABLE plain_cells', "the versions and timestamps $when" );
    return;
}

my $SHARDS = q{SELECT string_agg(format('%s %s %s-%s', shard, server, start_key, end_key), ', ' ORDER BY shard)}
  . q{ FROM widecol.shards WHERE table_name = 'calls'::regclass};
my $TABLES = q{SELECT count(*) FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('f', 'v')};

# The defaults of a shard's server must not reach the shards.
$s2->safe_psql( 'postgres', q{ALTER SERVER widecol OPTIONS (ttl '1')} );
$_->safe_psql( 'postgres', 'CREATE ROLE app LOGIN; CREATE ROLE narrow LOGIN; CREATE ROLE auditor' ) for $s1, $s2;
query(<<~'SQL');
    CREATE ROLE reader;
    CREATE ROLE stranger;
    CREATE USER MAPPING FOR PUBLIC SERVER s1 OPTIONS (user 'app', password_required 'false');
    CREATE USER MAPPING FOR PUBLIC SERVER s2 OPTIONS (user 'app', password_required 'false');
    CREATE USER MAPPING FOR stranger SERVER s1 OPTIONS (user 'narrow', password_required 'false');
    CREATE USER MAPPING FOR stranger SERVER s2 OPTIONS (user 'narrow', password_required 'false');
    CREATE FOREIGN TABLE calls (
        phone text, started integer, gone text, peer text NOT NULL, duration integer DEFAULT 7 CHECK (duration >= 0),
        id serial, tags jsonb OPTIONS (family 'tags', qualifier '*')
    ) SERVER widecol OPTIONS (rowkey 'phone, started DESC', versions '3');
    ALTER FOREIGN TABLE calls DROP COLUMN gone;
    CREATE FOREIGN TABLE call_cells (phone text, started integer, family text, qualifier text, ts timestamptz, value text)
        SERVER widecol OPTIONS (cells_of 'calls');
    CREATE VIEW long_calls WITH (security_barrier) AS SELECT phone, duration FROM calls WHERE duration > 95;
    GRANT SELECT ON calls, call_cells TO reader;
    GRANT SELECT (phone) ON calls TO stranger;
    GRANT SELECT ON call_cells TO stranger;
    COMMENT ON FOREIGN TABLE calls IS 'call records';
    SELECT widecol.create_index('calls', 'by_peer', '{peer}', '{duration}');
    INSERT INTO calls (phone, started, peer, duration, tags)
    SELECT (ARRAY['1', 'B', 'a', 'é'])[i % 4 + 1] || i % 50, i, 'q' || i % 997, i % 100, jsonb_build_object('t' || i % 3, i)
    FROM generate_series(1, 3000) i;
    SELECT widecol.flush('calls');
    UPDATE calls SET duration = duration + 1 WHERE started % 7 = 0;
    DELETE FROM calls WHERE started % 11 = 0;
    CREATE TABLE plain AS TABLE calls;
    CREATE TABLE plain_cells AS TABLE call_cells;
    SQL

sql_fails( $node, "SELECT widecol.distribute($_->[0])", $_->[1], "distribute($_->[0]) is refused" )
  for (
    [ q{'calls', '{s1}', '{B}'},             qr/22023: wrong number of servers/ ],
    [ q{'calls', '{s1, s2, s1}', '{a, B}'},  qr/22023: split key "B" does not come after "a"/ ],
    [ q{'calls', '{s1, s2}', '{NULL}'},      qr/22004: a split key must not be null/ ],
    [ q{'calls', '{s1, widecol}', '{B}'},    qr/42704: there is no postgres_fdw server "widecol"/ ],
    [ q{'plain', '{s1, s2}', '{B}'},         qr/42809: "plain" is not a widecol table/ ],
    [ q{'calls_by_peer', '{s1, s2}', '{B}'}, qr/0A000: .* It is an index table/s ],
  );
sql_fails( $node, q{SET ROLE reader; SELECT widecol.distribute('calls', '{s1}', '{}')},
    qr/42501/, 'only the owner distributes' );
sql_fails( $node, "BEGIN $_->[0]; SELECT widecol.distribute('calls', '{s1}', '{}')",
    $_->[1], "distribute is refused after BEGIN $_->[0]" )
  for (
    [ 'ISOLATION LEVEL REPEATABLE READ',                qr/25000/ ],
    [ '; CREATE MATERIALIZED VIEW kept AS TABLE calls', qr/0A000: .* needed by .* materialized view public.kept/s ],
    [ '; CREATE TABLE kept (whole calls)',              qr/0A000: .* needed by column whole/s ],
  );

query(q{BEGIN; SELECT widecol.distribute('calls', '{s2, s1, s1}', '{C, b}'); ROLLBACK});
still_the_same('after a distribute that was rolled back');
query(q{SELECT widecol.distribute('calls', '{s1, s2, s1}', '{B, a}')});
still_the_same('after distribute');
is( query($SHARDS), '1 s1 -B, 2 s2 B-a, 3 s1 a-', 'widecol.shards lists the ranges' );
is(
    query(q{SELECT sum(rows), min(bytes) > 0 FROM widecol.shards WHERE table_name = 'calls'::regclass}),
    query('SELECT count(*), true FROM plain'),
    'and their sizes'
);
is( $s2->safe_psql( 'postgres', $TABLES ),
    3, 'a server has a table, its index and its cells, and none of the first try' );
same_rows( $node, 'TABLE long_calls', 'SELECT phone, duration FROM plain WHERE duration > 95', 'a view follows' );
is(
    query(q{SELECT obj_description('calls'::regclass), reloptions FROM pg_class WHERE relname = 'long_calls'}),
    'call records|{security_barrier=true}',
    'so do the comment and the options of the view'
);

is( query('SET ROLE reader; SELECT count(*) FROM calls'),     query('SELECT count(*) FROM plain'), 'grants hold' );
is( query('SET ROLE stranger; SELECT min(phone) FROM calls'), '10', 'column grants hold' );
sql_fails( $node, "SET ROLE stranger; $_", qr/42501/, "no grant for $_" )
  for 'SELECT peer FROM calls', 'TABLE call_cells', 'TABLE calls_shard1',
  q{SELECT widecol.move_shard('calls', 1, 's2')};
sql_fails( $s2, 'SET ROLE narrow; SELECT peer FROM calls_2', qr/42501/, 'a mapped role gets no more than its user' );
query(q{SELECT widecol.on_shards('calls', 'GRANT SELECT ON %s TO auditor')});

# Bytes order the keys: '1' < 'B' < 'a' < 'é'.
for my $query (
    q{SELECT * FROM %s WHERE phone = 'B1' AND started = 101},
    q{SELECT phone, peer FROM %s WHERE phone BETWEEN '148' AND 'a10'},
    q{SELECT * FROM %s WHERE phone LIKE 'a1%%' OR peer = 'q5'},
    q{SELECT * FROM %s WHERE phone LIKE 'B_5' AND tags ? 't1'},
    q{SELECT * FROM %s ORDER BY phone DESC, started LIMIT 40 OFFSET 700},
    q{SELECT phone, count(*), sum(duration) FROM %s GROUP BY phone},
    q{SELECT * FROM %s WHERE phone IN ('12', 'B1') FOR UPDATE},
    q{SELECT c.* FROM (VALUES ('12'), ('é3')) v (phone) LEFT JOIN %s c ON c.phone = v.phone AND c.phone ^@ '1'},
  )
{
    same_rows( $node, sprintf( $query, 'calls' ), sprintf( $query, 'plain' ), $query );
}

my ( $on_s1, $on_s2 ) = statements_of(q{SELECT peer FROM calls WHERE phone = 'B1' ORDER BY started DESC});
like(
    $on_s2,
    qr/SELECT started, peer FROM .* WHERE .*phone = 'B1'.* ORDER BY started DESC/,
    'quals, projection and order reach the shard'
);
is( $on_s1, q{}, 'and no other server is asked' );
( undef, $on_s2 ) = statements_of('SELECT phone, sum(duration) FROM calls GROUP BY phone');
like( $on_s2, qr/sum\(duration\).* GROUP BY/, 'aggregates run on the shards' );
( $on_s1, undef ) = statements_of('SELECT * FROM calls ORDER BY phone LIMIT 5');
is( count_of( qr/FETCH 1000/, $on_s1 ), 1, 'a LIMIT ends the scan after one fetch' );
like( query('EXPLAIN TABLE calls'), qr/(?:Async Foreign Scan.*){3}/s, 'shards are scanned side by side' );
like(
    $s2->safe_psql( 'postgres', q{SELECT name, columns, include FROM widecol.indexes} ),
    qr/^by_peer\|\{peer\}\|\{duration\}$/,
    'a shard has the index'
);

my $rows = join q{}, map { "Bcopy\t$_\tq\n" } 1 .. 2500;
for my $load (
    [ INSERT => q{INSERT INTO calls (phone, started, peer) SELECT 'Bnew', i, 'q' FROM generate_series(1, 2500) i} ],
    [ COPY   => "COPY calls (phone, started, peer) FROM STDIN;\n$rows\\.\n" ] )
{
    ( undef, $on_s2 ) = statements_of( $load->[1] );
    cmp_ok( count_of( qr/INSERT INTO/, $on_s2 ), '<=', 6, "$load->[0] goes in batches" );
}
is( query(q{SELECT count(DISTINCT id), min(id), min(duration) FROM calls WHERE peer = 'q'}),
    '5000|3001|7', 'with the defaults and the sequence' );
sql_fails( $node, "COPY calls (phone, started, peer) FROM STDIN;\nBbad\t1\tq\nBbad\t2\t\\N\n\\.\n",
    qr/23502/, 'a fault in the last batch fails the COPY' );
query(q{DELETE FROM calls WHERE peer = 'q'});

is( query(<<~'SQL'), query('SELECT count(*) FROM plain'), 'an UPDATE of a local table can read the shards' );
    WITH changed AS (UPDATE plain p SET peer = c.peer FROM calls c WHERE c.id = p.id RETURNING 1)
    SELECT count(*) FROM changed
    SQL

my $unshipped = 'random() >= 0';
sql_fails( $node, $_->[0], $_->[1], "refused: $_->[0]" )
  for (
    [ "DELETE FROM calls WHERE phone = 'B1' AND $unshipped",                        qr/0A000: .*ctid/ ],
    [ "UPDATE calls SET duration = 1 WHERE $unshipped",                             qr/0A000: .*ctid/ ],
    [ 'DELETE FROM calls USING plain WHERE calls.id = plain.id',                    qr/0A000: .*ctid/ ],
    [ q{UPDATE calls SET phone = 'zz' WHERE phone = 'B1'},                          qr/23514: .*widecol_shard_range/ ],
    [ q{INSERT INTO calls_shard2 VALUES ('zz', 1, 'q')},                            qr/23514: .*widecol_shard_range/ ],
    [ q{INSERT INTO calls VALUES ('zz', 1, 'q', -1)},                               qr/23514: .*calls_duration_check/ ],
    [ q{SET widecol.as_of = '2020-01-01'; TABLE calls},                             qr/0A000: .*as_of/ ],
    [ q{SET widecol.as_of = '2020-01-01'; INSERT INTO calls VALUES ('zz', 1, 'q')}, qr/0A000: .*as_of/ ],
    [ q{SET widecol.as_of = '2020-01-01'; TRUNCATE calls},                          qr/0A000: .*as_of/ ],
    [ q{SET widecol.as_of = '2020-01-01'; TABLE calls_shard1},                      qr/0A000: .*as_of/ ],
    [ q{SET widecol.as_of = '2020-01-01'; INSERT INTO calls_shard3 VALUES ('zz', 1, 'q')}, qr/0A000: .*as_of/ ],
    [ 'ALTER TABLE calls ALTER peer TYPE text COLLATE "POSIX"', qr/42P16: .* has no column peer text/ ],
    [ 'ALTER TABLE calls ADD CHECK (duration < 1000)',          qr/42P16: .* has no CHECK/ ],
    [ q{SELECT widecol.move_shard('calls', 4, 's2')},           qr/42704: .* has no shard 4/ ],
    [ q{SELECT widecol.move_shard('calls', NULL, 's2')},        qr/22004/ ],
    [ q{SELECT widecol.move_shard('plain', 1, 's2')},           qr/42809: .* is not a distributed table/ ],
    [ q{SELECT widecol.move_shard('call_cells', 1, 's2')},      qr/42809: .* shows the cells/ ],
    [ q{SELECT widecol.split_shard('calls', 'b', 'nonesuch')},  qr/42704/ ],
    [ q{SELECT widecol.distribute('calls', '{s1}', '{}')},      qr/42809: .* is distributed already/ ],
    [ q{BEGIN; TABLE long_calls; SELECT widecol.move_shard('calls', 1, 's2')}, qr/25001/ ],
  );
still_the_same('after all that was refused');

$s2->safe_psql( 'postgres', q{CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1'} );
query( sprintf <<~'SQL', $s2->host, $s2->port );
    CREATE SERVER latin FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '%s', port '%d', dbname 'latin');
    CREATE USER MAPPING FOR CURRENT_USER SERVER latin;
    SQL
sql_fails(
    $node,
    q{SELECT widecol.move_shard('calls', 1, 'latin')},
    qr/42P21: .* another encoding or locale/,
    'a server that compares text differently takes no shard'
);

# This transaction's snapshot on s2 is older than the shards that arrive there.
my $old = open_session($node);
ask( $old, 'BEGIN; SELECT count(*) FROM calls_shard2' );
query(
q{SELECT widecol.move_shard(table_name, shard, 's2') FROM widecol.shards WHERE table_name = 'calls'::regclass AND shard = 1}
);
is(
    ask( $old, 'SELECT count(*) FROM calls; COMMIT' ),
    query('SELECT count(*) FROM plain'),
    'an open transaction finds the rows of a shard that has moved'
);
close_session($old);
still_the_same('after a move');

is( query(<<~'SQL'), 0, 'the partitions follow a new owner' );
    CREATE ROLE heir;
    ALTER TABLE calls OWNER TO heir;
    SELECT count(*) FROM pg_partition_tree('calls') JOIN pg_class c ON c.oid = relid JOIN pg_statistic_ext ON stxrelid = relid
    WHERE 'heir'::regrole <> ANY (ARRAY[relowner, stxowner]);
    SQL
query(q{SELECT widecol.split_shard('calls', 'a3', 's2'), widecol.split_shard('calls', 'B4', 's1')});
query(q{SELECT widecol.split_shard('calls', 'a3', 's2'), widecol.move_shard('calls', 1, 's2')});
is( query($SHARDS), '1 s2 -B, 2 s2 B-B4, 3 s1 B4-a, 4 s1 a-a3, 5 s2 a3-', 'splits and moves can be repeated' );
still_the_same('after splits');
is( join( q{ }, map { $_->safe_psql( 'postgres', $TABLES ) } $s1, $s2 ), '6 9', 'the old copies are gone' );
is( query(q{SELECT * FROM widecol.on_shards('calls', 'SELECT v::text FROM widecol.verify(%L) v')}),
    q{}, 'the shards and their indexes are sound' );
is( query('SET ROLE reader; SELECT count(*) FROM calls'), query('SELECT count(*) FROM plain'), 'grants still hold' );
is( query(<<~'SQL'),                                      't', 'and so do those made on the shards' );
    SELECT bool_and(result::boolean) FROM widecol.on_shards('calls', $$SELECT has_table_privilege('auditor', %L, 'SELECT')$$)
    SQL

query(q{SELECT widecol.on_shards('calls', 'ALTER FOREIGN TABLE %s ADD note text')});
query( join q{}, map { <<~"SQL" } qw(calls plain) );
    ALTER TABLE $_ ADD note text;
    INSERT INTO $_ VALUES ('B9', 1, 'new', 1, 1, '{}'), ('z', 1, 'new', 1, 1, '{}');
    UPDATE $_ SET note = peer, duration = duration + 1 WHERE phone >= 'B45' AND duration < 50;
    DELETE FROM $_ WHERE peer = 'q9';
    SQL
same_rows( $node, 'TABLE calls', 'TABLE plain', 'a new column, and writes across shards' );

$s1->safe_psql( 'postgres', q{CREATE TYPE mood AS ENUM ('sad')} );
sql_fails(
    $node, <<~'SQL', qr/42804: type public.mood .* is defined differently/, 'a type must be the same on a shard' );
    BEGIN;
    CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE FOREIGN TABLE moods (k integer, m mood) SERVER widecol OPTIONS (rowkey 'k');
    INSERT INTO moods VALUES (1, 'glad');
    SELECT widecol.distribute('moods', '{s1}', '{}');
    SQL

query( sprintf <<~'SQL', $node->host, $node->port );
    CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '%s', port '%d', dbname 'postgres');
    CREATE USER MAPPING FOR CURRENT_USER SERVER here;
    SQL
is( query(<<~'SQL'), "\n\n1|a", 'the coordinator can hold a shard of an indexed table itself' );
    CREATE FOREIGN TABLE near (k integer, v text) SERVER widecol OPTIONS (rowkey 'k');
    INSERT INTO near VALUES (1, 'a');
    SELECT widecol.create_index('near', 'by_v', '{v}');
    SELECT widecol.distribute('near', '{here}', '{}');
    TABLE near;
    SQL

# A dump of the coordinator gives a table on the same shards.
query('CREATE DATABASE restored');
command_ok(
    [
        'sh',                                                                 '-c',
        'pg_dump -d "$1" | psql -Xq -v ON_ERROR_STOP=1 -o /dev/null -d "$2"', 'sh',
        map { $node->connstr($_) } qw(postgres restored)
    ],
    'a dump of the coordinator restores'
);
is(
    $node->safe_psql( 'restored', "$SHARDS; SELECT count(*) FROM calls" ),
    query("$SHARDS; SELECT count(*) FROM plain"),
    'with its shards'
);

# dblink lets a role that is no superuser connect only with a password.
for my $server ( $s1, $s2 ) {
    my $rules = $server->data_dir . '/pg_hba.conf';
    my $rest  = slurp_file($rules);
    unlink $rules;
    append_to_file( $rules, "local all keeper scram-sha-256\n$rest" );
    $server->safe_psql( 'postgres', <<~'SQL' );
        CREATE ROLE keeper LOGIN PASSWORD 'for this test';
        GRANT CREATE ON DATABASE postgres TO keeper;
        GRANT USAGE ON FOREIGN DATA WRAPPER widecol_fdw TO keeper;
        SELECT pg_reload_conf();
        SQL
}
query(<<~'SQL');
    CREATE FUNCTION as_keeper() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN ASSERT current_user = 'keeper', 'a step commits with other rights'; RETURN NULL; END $$;
    CREATE CONSTRAINT TRIGGER as_keeper AFTER INSERT ON widecol.shard_leftovers INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION as_keeper();
    CREATE ROLE keeper;
    CREATE SCHEMA kept AUTHORIZATION keeper;
    GRANT USAGE ON FOREIGN SERVER widecol, s1, s2 TO keeper;
    SET ROLE keeper;
    CREATE USER MAPPING FOR keeper SERVER s1 OPTIONS (user 'keeper', password 'for this test');
    CREATE USER MAPPING FOR keeper SERVER s2 OPTIONS (user 'keeper', password 'for this test');
    CREATE FOREIGN TABLE kept.notes (id bigint GENERATED ALWAYS AS IDENTITY, note text)
        SERVER widecol OPTIONS (rowkey 'id', on_duplicate 'error');
    CREATE FUNCTION kept.shout() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN new.note := upper(new.note); RETURN new; END';
    CREATE TRIGGER shout BEFORE INSERT OR UPDATE ON kept.notes FOR EACH ROW EXECUTE FUNCTION kept.shout();
    INSERT INTO kept.notes (note) VALUES ('a'), ('b'), ('c');
    SQL
sql_fails(
    $node,
    q{SELECT widecol.distribute('kept.notes', '{s1}', '{}')},
    qr/0A000: .* With row trigger "shout"/s,
    'a trigger that would rule out UPDATE is refused'
);
is(
    query(
        <<~'SQL'), "3\n1A 2B 3C 4D", 'an owner who is no superuser distributes and splits, with triggers and identity' );
    SET ROLE keeper;
    SET client_min_messages = warning;
    CREATE OR REPLACE TRIGGER shout BEFORE INSERT ON kept.notes FOR EACH ROW EXECUTE FUNCTION kept.shout();
    DO $$ BEGIN PERFORM widecol.distribute('kept.notes', '{s1, s2}', '{2}'); END $$;
    DO $$ BEGIN PERFORM widecol.split_shard('kept.notes', '3', 's1'); END $$;
    INSERT INTO kept.notes (note) VALUES ('d');
    SELECT count(*) FROM widecol.shards;
    SELECT string_agg(id || note, ' ' ORDER BY id) FROM kept.notes;
    SQL
sql_fails( $node, q{INSERT INTO kept.notes OVERRIDING SYSTEM VALUE VALUES (3, 'again')},
    qr/23505/, 'table options keep their effect' );
is( query('ANALYZE kept.notes; TRUNCATE kept.notes; SELECT count(*) FROM kept.notes'), 0, 'ANALYZE and TRUNCATE work' );

$s1->stop;
for my $condition ( q{phone = 'B1'}, q{phone < 'B4'}, q{phone LIKE 'B1%'}, q{phone ^@ 'é'} ) {
    same_rows(
        $node,
        "SELECT * FROM calls WHERE $condition",
        "SELECT * FROM plain WHERE $condition",
        "$condition needs no server that is down"
    );
}
is( query(<<~'SQL'), 'new', 'nor do generic plans' );
    SET plan_cache_mode = force_generic_plan;
    PREPARE put (text) AS UPDATE calls SET duration = 2 WHERE phone = $1;
    PREPARE get (text) AS SELECT peer FROM calls WHERE phone = $1;
    EXECUTE put('z');
    EXECUTE get('z');
    SQL
sql_fails( $node, $_, qr/could not connect to server "s1"/, "names the server: $_" )
  for 'TABLE calls', q{SELECT widecol.move_shard('calls', 1, 's1')};
like(
    query(
q{SELECT string_agg(server || ':' || (rows IS NULL), ' ') FROM widecol.shards WHERE table_name = 'calls'::regclass}
    ),
    qr/^s2:false s2:false s1:true s1:true s2:false$/,
    'widecol.shards has no figures for it'
);

done_testing();
