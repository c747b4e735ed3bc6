# shellcheck shell=bash
# A sandbox in the temporary directory, where the server's user can reach it wherever the checkout is. It is deleted
# on exit, unless a failure left logs to read.

WIDECOL_BUILD=$(mktemp -d --tmpdir widecol-build.XXXXXX)
export WIDECOL_BUILD
chmod 755 "$WIDECOL_BUILD"
# shellcheck source=scripts/sandbox.sh
source "$(dirname "${BASH_SOURCE[0]}")/sandbox.sh"

# The argument is zero after a success.
remove_sandbox() {
	cluster_stop
	if (($1 == 0)); then
		rm -rf "$WIDECOL_BUILD"
	else
		echo "Logs are in $run" >&2
	fi
}
trap 'remove_sandbox $?' EXIT
