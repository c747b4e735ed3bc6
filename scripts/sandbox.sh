# shellcheck shell=bash
# A private, relocated copy of one PostgreSQL installation with the extension installed in it, and a throwaway
# cluster. Nothing outside the sandbox directory and a socket directory in /tmp is written.
#
#   PG_CONFIG      the installation to copy (default: pg_config)
#   WIDECOL_BUILD  where sandboxes are kept (default: build/ in the checkout)

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
pg_config=$(command -v "${PG_CONFIG:-pg_config}") || {
	echo "${PG_CONFIG:-pg_config} not found: install PostgreSQL's server development package or set PG_CONFIG" >&2
	exit 1
}
pg_major=$("$pg_config" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')

sandbox=${WIDECOL_BUILD:-$checkout/build}/pg$pg_major
src=$sandbox/src
stage=$sandbox/install
run=$sandbox/run
pgxs_src=$stage$(dirname "$(dirname "$("$pg_config" --pgxs)")")

PATH=$stage$("$pg_config" --bindir):$PATH
unset "${!PG@}"
export PG_CONFIG=$pg_config
export PGDATA=$run/data PGUSER=postgres PGDATABASE=postgres PGPORT=5432
# A socket's path holds about 100 bytes, so the socket lives in /tmp and the sandbox links to it.
export PGHOST=$sandbox/socket
[[ -d $PGHOST ]] && PGHOST=$(readlink "$PGHOST")
umask 022

# PostgreSQL refuses to run as root.
as_server_user() {
	if ((EUID == 0)); then
		setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups \
			env HOME="$run" USER=nobody LOGNAME=nobody "$@"
	else
		"$@"
	fi
}

give_to_server_user() {
	((EUID != 0)) || chown nobody "$@"
}

# A server finds its libraries and scripts relative to its own binary, so only the binaries must be real copies.
copy_installation() {
	local dir
	mkdir -p "$stage$1"
	cp -a "$1/." "$stage$1"
	for dir in "$("$pg_config" --pkglibdir)" "$("$pg_config" --sharedir)"; do
		mkdir -p "$stage$dir"
		cp -as "$dir/." "$stage$dir"
	done
}

# conda writes the prefix into the binaries, so they cannot be moved. Its headers want xlocale.h, which glibc dropped.
copy_conda_environment() {
	micromamba env export --explicit --prefix "$1" >"$stage/packages.txt"
	micromamba create --yes --prefix "$stage$1" --file "$stage/packages.txt" >/dev/null
	echo '#include <locale.h>' >"$stage/include/xlocale.h"
}

stage_postgres() {
	local stamp bindir
	stamp=$("$pg_config" --version --bindir)
	[[ -f $stage/stamp && $(<"$stage/stamp") == "$stamp" ]] && return
	rm -rf "$stage" "$src"
	mkdir -p "$stage/include" "$run"
	bindir=$("$pg_config" --bindir)
	if [[ -d $bindir/../conda-meta ]]; then
		copy_conda_environment "$(dirname "$bindir")"
	else
		copy_installation "$bindir"
	fi
	give_to_server_user "$run"
	echo "$stamp" >"$stage/stamp"
}

# Each version builds in its own mirror of the checkout, with the system's compilers: conda-forge's PGXS names
# compilers that are not installed, and flags that GCC 12 lacks.
sandbox_make() {
	local cache cflags
	cache=$(command -v ccache) || true
	cflags=$("$pg_config" --cflags)
	stage_postgres
	rsync -rlpt --chmod=a+rX --delete --exclude=.git --exclude-from="$checkout/.gitignore" "$checkout/" "$src/"
	CCACHE_NOHASHDIR=1 make -s -C "$src" -j"$(nproc)" PG_CONFIG="$pg_config" DESTDIR="$stage" \
		CC="$cache gcc -g -idirafter ../install/include" CXX="$cache g++ -g -idirafter ../install/include" \
		CFLAGS="${cflags/-Wmissing-variable-declarations/}" CXXFLAGS='-Wall -fno-strict-aliasing -fwrapv -fPIC' "$@"
}

# Arguments are lines for postgresql.conf.
cluster_start() {
	cluster_stop
	PGHOST=$(mktemp -d /tmp/widecol.XXXXXX)
	ln -s "$PGHOST" "$sandbox/socket"
	give_to_server_user "$PGHOST"
	(cd "$run" && as_server_user initdb --no-sync --auth=trust --username=postgres --encoding=UTF8 --no-locale >/dev/null)
	printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$PGHOST'" "$@" >>"$PGDATA/postgresql.conf"
	rm -f "$run/server.log"
	cluster_ctl start
}

cluster_ctl() {
	(cd "$run" && as_server_user pg_ctl --silent --log="$run/server.log" "$@")
}

cluster_is_running() {
	[[ -d $PGDATA ]] && cluster_ctl status >/dev/null
}

cluster_stop() {
	if cluster_is_running; then
		cluster_ctl stop --mode=immediate
	fi
	if [[ -L $sandbox/socket ]]; then
		rm -rf "$(readlink "$sandbox/socket")" "$sandbox/socket"
	fi
	rm -rf "$PGDATA"
}

create_extension() {
	psql -Xq -v ON_ERROR_STOP=1 -c 'CREATE EXTENSION widecol_fdw' \
		-c 'CREATE SERVER widecol FOREIGN DATA WRAPPER widecol_fdw'
}

# Arguments: pg_regress or pg_isolation_regress under PGXS's test directory, then the tests.
run_regress_driver() {
	local driver=$pgxs_src/test/$1
	shift
	(cd "$src" && as_server_user "$driver" --bindir= --outputdir="$run" --dbname=contrib_regression \
		--load-extension=widecol_fdw --encoding=UTF8 --no-locale "$@")
}

# A server built without --enable-tap-tests ships no Perl modules. Those of Debian's packages drive any version.
run_tap() {
	local modules=("$pgxs_src/test/perl" /usr/lib/postgresql/*/lib/pgxs/src/test/perl)
	rm -rf "$run/tmp_check"
	as_server_user mkdir "$run/tmp_check"
	(cd "$src" && as_server_user env TESTDIR="$run" TESTDATADIR="$run/tmp_check" TESTLOGDIR="$run/tmp_check/log" \
		LC_ALL=C.UTF-8 PG_REGRESS="$pgxs_src/test/regress/pg_regress" prove -I t/lib "${modules[@]/#/-I}" "$@")
}
