# pg_upgrade, from the installation that WIDECOL_OLD_INSTALL names or else from this one. "make test-upgrade" sets it.

use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use WidecolCopies qw(fill report copy_works);
use WidecolTest   qw(create_extension);

my $old = PostgreSQL::Test::Cluster->new( 'old', install_path => $ENV{WIDECOL_OLD_INSTALL} );
my $new = PostgreSQL::Test::Cluster->new('new');

# pg_upgrade needs both alike, and the default changed in 18.
$_->init( extra => [ '--encoding=UTF8', '--no-locale', '--data-checksums' ] ) for $old, $new;
$old->start;
create_extension( $old, 'postgres' );
fill( $old, 'postgres' );
my $report = report( $old, 'postgres' );
$old->stop;

note 'from ' . $old->pg_version . ' to ' . $new->pg_version;
my @command = (
    'pg_upgrade', '--no-sync', '--socketdir', $new->host,
    '--old-datadir' => $old->data_dir,
    '--old-bindir'  => $old->config_data('--bindir'),
    '--old-port'    => $old->port,
    '--new-datadir' => $new->data_dir,
    '--new-port'    => $new->port,
);

# It writes scripts into the current directory.
ok( IPC::Run::run( \@command, init => sub { chdir $new->basedir } ), 'pg_upgrade succeeds' );
$new->start;
copy_works( $new, 'postgres', $report, 'an upgraded cluster' );

done_testing();
