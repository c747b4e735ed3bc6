# \copy reads a file as editors and spreadsheets save it, or stores nothing and names the cause.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use WidecolTest qw(start_node sql_fails);

my $node = start_node('saved_files');
$node->safe_psql( 'postgres',
    q{CREATE FOREIGN TABLE people (phone text, name text, calls integer) SERVER widecol OPTIONS (rowkey 'phone')} );

my $BOM       = "\xEF\xBB\xBF";
my $header    = "phone,name,calls\n";
my $clean     = "0138,Zo\xC3\xAB,7\n0139,,12\n";
my $directory = PostgreSQL::Test::Utils::tempdir();
my $files     = 0;

sub copy_command {
    my ( $contents, $options ) = @_;
    my $path = "$directory/" . ++$files . '.csv';
    append_to_file( $path, $contents );
    return "\\encoding UTF8\n\\copy people FROM '$path' (FORMAT csv$options)";
}

for (
    [ 'a clean file',                    $clean, q{} ],
    [ 'CRLF',                            $clean              =~ s/\n/\r\n/gr,        q{} ],
    [ 'CR alone',                        $clean              =~ s/\n/\r/gr,          q{} ],
    [ 'no final newline',                $clean              =~ s/\n\z//r,           q{} ],
    [ 'quoted fields',                   $clean              =~ s/([^,\n]+)/"$1"/gr, q{} ],
    [ 'blanks around a number',          $clean              =~ s/,7/, 7 /r,         q{} ],
    [ q{Excel's CSV UTF-8},              "$BOM$header$clean" =~ s/\n/\r\n/gr,        ', HEADER' ],
    [ 'semicolons, when they are named', $clean              =~ tr/,/;/r,            q{, DELIMITER ';'} ],
    [ 'Windows-1252, when it is named',  $clean              =~ s/\xC3\xAB/\xEB/r,   q{, ENCODING 'WIN1252'} ],
  )
{
    my ( $name, @file ) = @{$_};
    my $rows = $node->safe_psql( 'postgres', copy_command(@file) . "\nTABLE people ORDER BY phone; TRUNCATE people" );
    is( $rows, "0138|Zo\xC3\xAB|7\n0139||12", $name );
}

for (
    [ 'a byte order mark before a key', "$BOM$clean",    qr/byte order mark/ ],
    [ 'a header that is not declared',  "$header$clean", qr/line 1, column calls: "calls"/ ],
    [ 'a blank last line',              "$clean\n",      qr/missing data.*line 3: ""/s ],
    [ 'a row of empty fields',          "$clean,,\n",    qr/23502.*"phone"/s ],
    [ 'semicolons',                     $clean =~ tr/,/;/r,          qr/missing data.*line 1: "0138;/s ],
    [ 'Windows-1252',                   $clean =~ s/\xC3\xAB/\xEB/r, qr/invalid byte sequence for encoding "UTF8"/ ],
    [ 'mixed line ends',                $clean =~ s/\n\z/\r\n/r,     qr/carriage return/ ],
  )
{
    my ( $name, $contents, $message ) = @{$_};
    sql_fails( $node, copy_command( $contents, q{} ), $message, "$name is refused" );
}
sql_fails(
    $node,
    copy_command( "calls,name,phone\n7,Al,0138\n", ', HEADER match' ),
    qr/column name mismatch/,
    'columns in another order are refused under HEADER match'
);
is( $node->safe_psql( 'postgres', 'SELECT count(*) FROM people' ), 0, 'the refused files stored nothing' );

done_testing();
