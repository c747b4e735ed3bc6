# Real clients write the same rows to a widecol table as to an ordinary one, and read them back: psycopg 3, the JDBC
# driver, and pgbench through PgBouncer in transaction mode.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use WidecolTest qw(start_node same_rows);

# The JDBC driver cannot use a Unix socket.
my $node = start_node( 'clients', conf => q{listen_addresses = '127.0.0.1'} );

my $columns = 'id bigint, n integer, name text, amount numeric, at timestamptz, payload bytea';
for my $client (qw(psycopg jdbc pooled)) {
    $node->safe_psql( 'postgres', <<~"SQL" );
        CREATE FOREIGN TABLE $client ($columns) SERVER widecol OPTIONS (rowkey 'id');
        CREATE TABLE ${client}_plain ($columns, PRIMARY KEY (id));
        SQL
}

# The programs check what they read, and fail if it is not what they wrote.
for my $table (qw(psycopg psycopg_plain)) {
    command_ok( [ '/usr/bin/python3', 'test/clients/psycopg_client.py', $node->connstr('postgres'), $table ],
        "psycopg on $table" );
}
same_rows( $node, 'TABLE psycopg', 'TABLE psycopg_plain', 'psycopg left the same rows' );

my $url = 'jdbc:postgresql://127.0.0.1:' . $node->port . '/postgres?user=' . getpwuid $>;
command_ok( [ qw(java -cp /usr/share/java/postgresql.jar test/clients/JdbcClient.java), $url, qw(jdbc jdbc_plain) ],
    'JDBC on both tables' );
same_rows( $node, 'TABLE jdbc', 'TABLE jdbc_plain', 'JDBC left the same rows' );

my $directory = PostgreSQL::Test::Utils::tempdir_short();
append_to_file( "$directory/pgbouncer.ini", <<"INI" );
[databases]
postgres = host=@{[ $node->host ]} port=@{[ $node->port ]} user=@{[ scalar getpwuid $> ]}
[pgbouncer]
unix_socket_dir = $directory
listen_port = 6432
auth_type = any
pool_mode = transaction
default_pool_size = 3
INI

# A division by zero ends pgbench if a client, whichever backend serves it, does not see its own commit.
append_to_file( "$directory/script.sql", <<'SQL' );
\set id random(100, 1000000000000)
\set hot random(1, 5)
BEGIN;
INSERT INTO pooled (id, n) VALUES (:id, :client_id);
INSERT INTO pooled_plain (id, n) VALUES (:id, :client_id);
UPDATE pooled SET n = n + 1 WHERE id = :hot;
UPDATE pooled_plain SET n = n + 1 WHERE id = :hot;
COMMIT;
BEGIN;
DELETE FROM pooled WHERE id = :id;
ROLLBACK;
SELECT 1 / count(*) FROM pooled WHERE id = :id;
SQL
$node->safe_psql( 'postgres', "INSERT INTO $_ (id, n) SELECT generate_series(1, 5), 0" ) for qw(pooled pooled_plain);

my $pgbouncer = IPC::Run::start( [ '/usr/sbin/pgbouncer', "$directory/pgbouncer.ini" ], '2>', \my $log );
my $timeout   = IPC::Run::timer($PostgreSQL::Test::Utils::timeout_default);
$timeout->start;
ok( pump_until( $pgbouncer, $timeout, \$log, qr/process up/ ), 'PgBouncer starts' );
command_checks_all(
    [
        qw(pgbench --no-vacuum --protocol=extended --client=12 --transactions=50 --random-seed=1 --port=6432),
        "--host=$directory", "--file=$directory/script.sql", 'postgres'
    ],
    0,
    [qr{actually processed: 600/600}],
    [],
    'twelve clients share three backends'
);
$pgbouncer->kill_kill;
same_rows( $node, 'TABLE pooled', 'TABLE pooled_plain', 'the pooled clients left the same rows' );

done_testing();
