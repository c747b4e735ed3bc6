# splits_file reads a file as editors save it, or names the cause.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use WidecolTest qw(start_node sql_fails);

my $node = start_node('splits_file');
my $path = $node->data_dir . '/splits.txt';

my $create = q{CREATE FOREIGN TABLE t (rowkey text) SERVER widecol OPTIONS (splits_file 'splits.txt');};
my $points = q{SELECT string_agg(start_key, '|' ORDER BY region) FROM widecol.regions;};

sub save {
    my ($contents) = @_;
    unlink $path;
    append_to_file( $path, $contents );
    return;
}

my $clean = "10\n20,5\n\xC3\xA9\n";
for (
    [ 'a clean file',       $clean ],
    [ 'CRLF',               $clean =~ s/\n/\r\n/gr ],
    [ 'CR alone',           $clean =~ s/\n/\r/gr ],
    [ 'no final newline',   $clean =~ s/\n\z//r ],
    [ 'blank lines',        $clean =~ s/^/ \n/gmr . "\n" ],
    [ 'surrounding blanks', $clean =~ s/^(.+)/ $1\t/gmr ],
    [ 'quoted keys',        $clean =~ s/^(.+)/"$1"/gmr ],
    [ 'a byte order mark',  "\xEF\xBB\xBF$clean" ],
    [ 'any order',          "\xC3\xA9\n10\n20,5\n" ],
  )
{
    my ( $name, $contents ) = @{$_};
    save($contents);
    is( $node->safe_psql( 'postgres', "BEGIN; $create $points" ), "10|20,5|\xC3\xA9", $name );
}

for (
    [ 'an empty file',    "\n",                       qr/has no keys/ ],
    [ 'a repeated key',   "a\nb\na\n",                qr/"a" is given twice/ ],
    [ 'an open quote',    qq{a\r\n"b\r\n},            qr/line 2 .* misplaced quotes/ ],
    [ 'UTF-16',           "\xFF\xFE1\x000\x00\n\x00", qr/not UTF-8.*Save it as UTF-8/s ],
    [ 'Windows-1252',     "\xE9\n",                   qr/not UTF-8/ ],
    [ 'too many keys',    join( "\n", 1 .. 65_536 ),  qr/54000.*at most 65536 regions/ ],
    [ 'too large a file', 'x' x ( 17 * 1024 * 1024 ), qr/54000.*larger than 16 MB/ ],
  )
{
    my ( $name, $contents, $message ) = @{$_};
    save($contents);
    sql_fails( $node, $create, $message, "$name is refused" );
}

save($clean);
$node->safe_psql( 'postgres', <<~'SQL' );
    CREATE ROLE plain;
    GRANT USAGE ON FOREIGN SERVER widecol TO plain;
    GRANT CREATE ON SCHEMA public TO plain;
    SQL
sql_fails( $node, "SET ROLE plain; $create", qr/42501.*pg_read_server_files/s, 'a plain role may not read the file' );
sql_fails(
    $node,
    q{BEGIN; SET ROLE plain; CREATE FOREIGN TABLE t (rowkey text) SERVER widecol;
      ALTER FOREIGN TABLE t OPTIONS (ADD splits_file 'splits.txt')},
    qr/42501.*pg_read_server_files/s,
    'nor with ALTER'
);

$node->safe_psql( 'postgres', "GRANT pg_read_server_files TO plain; SET ROLE plain; $create" );
unlink $path;
is( $node->safe_psql( 'postgres', $points ), "10|20,5|\xC3\xA9", 'the file is read only once' );
sql_fails( $node, "DROP FOREIGN TABLE t; $create", qr/58P01.*data directory/s, 'a missing file is refused' );

done_testing();
