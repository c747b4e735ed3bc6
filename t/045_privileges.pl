# Table and column grants are the only way to a table's rows.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use WidecolTest qw(start_node sql_fails);

my $node = start_node('privileges');

sub as_role {
    my ( $role, $sql ) = @_;
    return $node->safe_psql( 'postgres', "SET SESSION AUTHORIZATION $role; $sql" );
}

sub denied {
    my ( $role, @statements ) = @_;
    sql_fails( $node, "SET SESSION AUTHORIZATION $role; $_", qr/42501/, "$role may not $_" ) for @statements;
    return;
}

# All that the role's statements print, messages and errors included.
sub output_of {
    my ( $role, $sql ) = @_;
    my ( undef, $stdout, $stderr ) =
      $node->psql( 'postgres', "SET SESSION AUTHORIZATION $role; $sql", on_error_stop => 0 );
    return "$stdout\n$stderr";
}

$node->safe_psql( 'postgres', <<~'SQL' );
    CREATE ROLE alice; CREATE ROLE stranger; CREATE ROLE clerk; CREATE ROLE reader LOGIN;
    GRANT USAGE ON FOREIGN SERVER widecol TO alice, stranger;
    GRANT CREATE ON SCHEMA public TO alice, stranger;
    SQL

is( as_role( 'alice', <<~'SQL' ), 2, 'a plain role creates, fills, indexes and maintains a table' );
    ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO stranger;
    CREATE FOREIGN TABLE t (k text, open integer, hidden text CHECK (hidden <> 'x' OR open > 0)) SERVER widecol
        OPTIONS (rowkey 'k', splits 'secret split');
    INSERT INTO t VALUES ('secret key', 1, 'secret value');
    SELECT FROM widecol.create_index('t', 'by_hidden', '{hidden}'), widecol.flush('t'), widecol.compact('t', true);
    INSERT INTO t VALUES ('secret key 2', 2, 'x');
    REVOKE ALL ON t FROM stranger;
    ALTER DEFAULT PRIVILEGES REVOKE ALL ON TABLES FROM stranger;
    CREATE FOREIGN TABLE cells (k text, family text, qualifier text, ts timestamptz, value text) SERVER widecol
        OPTIONS (cells_of 't');
    GRANT ALL ON cells TO PUBLIC;
    GRANT SELECT (open), INSERT, UPDATE (k, open) ON t TO clerk;
    ANALYZE t;
    SELECT count(*) FROM t;
    SQL

my @inner = qw(t_hlog t_files t_chunks t_by_hidden t_by_hidden_hlog t_by_hidden_chunks);
denied( 'stranger', 'TABLE t', q{INSERT INTO t VALUES ('a')}, 'TRUNCATE t', map { "TABLE $_" } @inner );

is( as_role( 'clerk', 'SELECT sum(open) FROM t' ), 3, 'a column grant reaches its column' );
denied( 'clerk', 'SELECT max(k) FROM t', q{SELECT open FROM t WHERE hidden = 'x'}, 'DELETE FROM t' );

as_role( 'alice', 'GRANT ALL ON ' . join( ', ', @inner ) . ' TO clerk; GRANT SELECT (data) ON t_chunks TO PUBLIC' );
denied( 'clerk', 'SELECT data FROM t_chunks', 'DELETE FROM t_hlog', 'TABLE t_by_hidden' );

for my $role (qw(stranger clerk)) {
    denied(
        $role,
        'SELECT value FROM cells',
        'DELETE FROM cells',
        map { "SELECT widecol.$_" } q{flush('t')},
        q{compact('t')},
        q{split_region('t', 'a')},
        q{merge_regions('t', 1, 2)},
        q{verify('t')},
        q{create_index('t', 'i', '{open}')},
        q{drop_index('t', 'by_hidden')}
    );
}

my $cells_columns = '(k text, family text, qualifier text, ts timestamptz, value text)';
denied( 'stranger',
    "BEGIN; CREATE FOREIGN TABLE mine $cells_columns SERVER widecol OPTIONS (cells_of 't'); TABLE mine" );

my $stamps = $node->safe_psql( 'postgres', <<~'SQL' );
    SELECT string_agg(format('%I %L', option_name, option_value), ', ')
    FROM pg_foreign_table, pg_options_to_table(ftoptions) WHERE ftrelid = 't'::regclass
    SQL
sql_fails(
    $node,
    "SET ROLE stranger; CREATE FOREIGN TABLE mine (k text, open integer, hidden text) SERVER widecol OPTIONS ($stamps)",
    qr/cannot use the store of table "t"/,
    q{a table cannot take another's store}
);

my $views = $node->safe_psql( 'postgres', <<~'SQL' );
    SELECT string_agg(format('TABLE %s;', oid::regclass), ' ') FROM pg_class
    WHERE relnamespace = 'widecol'::regnamespace AND relkind = 'v'
    SQL
$views .= q{SELECT * FROM pg_stats WHERE schemaname = 'public';};
as_role( 'alice', q{SELECT widecol.split_region('t', 'secret key 1')} );
like( as_role( 'alice', $views ), qr/secret key 1/, 'the views show keys to the owner' );
unlike( output_of( $_, $views ), qr/secret|ERROR/, "but not to a $_" ) for qw(stranger clerk);

my $errors = output_of( 'clerk', <<~'SQL' );
    UPDATE t SET open = 0 WHERE open = 2;
    UPDATE t SET k = 'same';
    SQL
like( $errors, qr/violates check constraint.*duplicate key/s, 'the clerk provokes errors' );
unlike( $errors, qr/secret|\bx\b/, 'whose details show no hidden cell' );

as_role( 'alice', <<~'SQL' );
    CREATE TABLE guarded (k integer, v text) PARTITION BY LIST (k);
    CREATE FOREIGN TABLE part PARTITION OF guarded DEFAULT SERVER widecol OPTIONS (rowkey 'k');
    INSERT INTO guarded VALUES (0, 'secret'), (1, '1');
    SELECT widecol.flush('part');
    ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
    CREATE POLICY some_rows ON guarded USING (length(v) = 1);
    CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM part WHERE length(v) = 1;
    GRANT SELECT ON guarded, barrier TO stranger;
    SQL
as_role( 'stranger', <<~'SQL' );
    CREATE FUNCTION tell(v text) RETURNS boolean IMMUTABLE STRICT COST 0.0001 LANGUAGE plpgsql
    AS $$ BEGIN RAISE NOTICE 'saw %', v; RETURN true; END $$
    SQL
for my $relation (qw(guarded barrier)) {
    like( output_of( 'stranger', <<~"SQL" ), qr/\A1\n1\n1\n[^\n]*NOTICE: +saw 1\z/, "no qual gets below $relation" );
        SELECT count(*) FROM $relation WHERE tell(v);
        SELECT sum(k) FROM $relation WHERE v::integer > 0 AND 1 / k = 1;
        SELECT count(*) FROM $relation;
        SQL
}

# A put that made the hidden row visible would show its other cells.
as_role( 'alice', <<~'SQL' );
    CREATE TABLE shared (k integer, tenant text, v text) PARTITION BY LIST (k);
    CREATE FOREIGN TABLE shared_part PARTITION OF shared DEFAULT SERVER widecol OPTIONS (rowkey 'k');
    INSERT INTO shared VALUES (1, 'alice', 'secret'), (2, 'stranger', 'own');
    ALTER TABLE shared ENABLE ROW LEVEL SECURITY;
    CREATE VIEW own_rows WITH (security_barrier) AS SELECT * FROM shared_part WHERE tenant = current_user;
    CREATE VIEW above AS TABLE own_rows;
    CREATE VIEW filter AS SELECT * FROM shared_part WHERE tenant = current_user;
    CREATE VIEW screen WITH (security_barrier) AS TABLE filter;
    CREATE VIEW checked WITH (security_barrier) AS TABLE filter WITH CHECK OPTION;
    GRANT ALL ON shared, own_rows, above, screen, checked TO stranger;
    SQL
my ( $own, $policy ) = ( '(tenant = current_user)', 'CREATE POLICY p%s ON shared %s;' );
for (
    [ shared   => 1, "USING $own" ],
    [ shared   => 1, "FOR SELECT USING $own", "FOR UPDATE USING $own", "FOR INSERT WITH CHECK $own" ],
    [ shared   => 0, "FOR SELECT USING $own", 'FOR INSERT WITH CHECK (true)' ],
    [ shared   => 0, "USING $own WITH CHECK (true)" ],
    [ shared   => 0, 'USING (true)', "AS RESTRICTIVE FOR SELECT USING $own" ],
    [ own_rows => 0 ],
    [ above    => 0 ],
    [ screen   => 0 ],
    [ checked  => 1 ],
  )
{
    my ( $relation, $merges, @policies ) = @$_;
    my $setup  = join q{}, map { sprintf $policy, $_, $policies[$_] } keys @policies;
    my $output = output_of( 'stranger', <<~"SQL" );
        \\set ON_ERROR_ROLLBACK on
        BEGIN; SET SESSION AUTHORIZATION alice; $setup SET SESSION AUTHORIZATION stranger;
        INSERT INTO $relation VALUES (1, 'stranger');
        INSERT INTO $relation VALUES (2, 'stranger', 'merged');
        INSERT INTO $relation VALUES (3, 'stranger', 'new');
        SELECT string_agg(v, ',' ORDER BY k) FROM $relation;
        SQL
    like(
        $output,
        $merges ? qr/\Amerged,new\n.*new row violates/s : qr/\Aown,new\n.*duplicate key/s,
        "no put takes over a row that $relation hides: @policies"
    );
}

# A role that may read the whole table may dump it, and no longer than that.
as_role( 'alice', 'GRANT ALL ON ALL TABLES IN SCHEMA public TO reader' );
$node->command_ok( [ 'pg_dump', '--username=reader', '--table=t*', '--file=/dev/null', 'postgres' ],
    'GRANT ON ALL TABLES lets a role run pg_dump' );
denied( 'reader', 'DELETE FROM t_hlog' );
as_role( 'alice', 'REVOKE SELECT ON t FROM reader' );
denied( 'reader', 'TABLE t_chunks', 'TABLE t_by_hidden_chunks' );

$node->safe_psql( 'postgres', <<~'SQL' );
    CREATE ROLE deputy;
    GRANT SELECT ON t TO deputy WITH GRANT OPTION;
    SET ROLE deputy; GRANT SELECT ON t TO reader; RESET ROLE;
    GRANT SELECT ON t_hlog, t_by_hidden TO reader;
    SQL
is( as_role( 'reader', 'SELECT count(*) FROM t_by_hidden' ), 2, 'a grant by a third role counts' );
$node->safe_psql( 'postgres', 'DROP OWNED BY deputy' );
denied( 'reader', 'TABLE t_hlog', 'TABLE t_by_hidden' );

# Workers flush and compact a table whose every column has user code attached.
as_role( 'alice', <<~'SQL' );
    CREATE FUNCTION watch(n integer) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        IF session_user <> 'alice' THEN RAISE WARNING 'user code ran as %', session_user; END IF;
        RETURN true;
    END $$;
    CREATE DOMAIN watched AS integer CHECK (public.watch(VALUE));
    CREATE FOREIGN TABLE busy (k watched, v watched[] CHECK (watch(k))) SERVER widecol
        OPTIONS (rowkey 'k', splits '5', memstore_flushsize '1kB');
    INSERT INTO busy SELECT i, ARRAY[i] FROM generate_series(1, 200) i;
    SQL
ok(
    $node->poll_query_until(
        'postgres', q{SELECT count(*) > 0 FROM widecol.store_files WHERE table_name = 'busy'::regclass}
    ),
    'the table is flushed unasked'
);
unlike( slurp_file( $node->logfile ), qr/user code ran as \w/, 'and no worker runs user code' );

is( as_role( 'stranger', <<~"SQL" ) =~ s/.*\n//sr, 'b', 'nothing depends on search_path' );
    CREATE DOMAIN public.bytea AS integer;
    CREATE COLLATION public."C" FROM "POSIX";
    CREATE TABLE public.pg_class (); CREATE TABLE public.pg_foreign_table ();
    CREATE FUNCTION trap(oid, oid) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RAISE ''trapped''; END';
    CREATE OPERATOR = (leftarg = oid, rightarg = oid, function = trap);
    SET search_path = public, pg_catalog;
    CREATE FOREIGN TABLE own (rowkey text, v text) SERVER widecol;
    INSERT INTO own VALUES ('a', 'b');
    SELECT widecol.create_index('own', 'by_v', '{v}'), widecol.flush('own'), widecol.split_region('own', 'b');
    SELECT FROM widecol.verify('own');
    ALTER FOREIGN TABLE own RENAME TO renamed;
    @{[ $views =~ s/SELECT.*//r ]}
    SELECT v FROM renamed;
    SQL

done_testing();
