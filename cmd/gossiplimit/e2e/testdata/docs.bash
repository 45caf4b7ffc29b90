# TestDocs runs this before the commands of a page. PATH has only a few plain tools, so a
# command that is neither among them nor defined here fails.
set -eo pipefail
trap 'echo "failed: $BASH_COMMAND" >&2' ERR

export GOSSIPLIMIT_ADMIN=127.0.0.1:9090 GOSSIPLIMIT_ADMIN_TOKEN_FILE=admin.token
export GOSSIPLIMIT_LISTEN=127.0.0.1:8080 GOSSIPLIMIT_GOSSIP_BIND=127.0.0.1:0 GOSSIPLIMIT_STATE_DIR=none

answers() { command curl -fs --noproxy '*' -o /dev/null "http://$GOSSIPLIMIT_ADMIN/readyz"; }

# start runs serve until the page starts another.
start() {
	if [ -f serve.pid ]; then kill -9 "$(cat serve.pid)"; fi
	while answers; do sleep 0.05; done
	"$BINARY" "$@" >serve.log 2>&1 &
	echo $! >serve.pid
	disown
	until answers; do
		kill -0 $! || { cat serve.log >&2 && return 1; }
		sleep 0.05
	done
}

# need_node starts one, unless the page has.
need_node() {
	[ -n "$!" ] || answers || start serve -policy policy.yaml -upstream http://127.0.0.1:3000 \
		-api-listen 127.0.0.1:8082 -api-token-file api.token
	until answers; do sleep 0.05; done
}

# The binary parses every flag before -h, and then starts nothing.
flags_only() {
	echo "FLAGS ONLY: gossiplimit $*" >&2
	"$BINARY" "$@" -h >/dev/null
}

gossiplimit() {
	case "$*" in
	# These reach for other machines. The demo has a test of its own.
	serve*-gossip-join* | serve*-dsn-file* | serve*-notify-url* | demo*) flags_only "$@" ;;
	serve*-upstream\ http://127.0.0.1:*) start "$@" ;;
	serve*-upstream*) flags_only "$@" ;;
	serve*) start "$@" ;;
	check* | replay* | keygen* | version*) "$BINARY" "$@" ;;
	*) need_node && "$BINARY" "$@" ;;
	esac
}

curl() {
	need_node
	command curl --fail-with-body --no-progress-meter --retry 5 --retry-connrefused --noproxy '*' --connect-to ::127.0.0.1: "$@"
}

docker() {
	echo "NOT RUN: docker $1" >&2
	while [ $# -gt 1 ] && [ "$1" != serve ]; do shift; done
	if [ "$1" = serve ]; then flags_only "$@"; fi
}

kubectl() { echo "NOT RUN: kubectl $*" >&2; }

# The project's own targets and tests are too long to run again here. What they name must exist.
make() { command make -n -C "$CHECKOUT" "$@" >/dev/null; }
.ci/postgres() { "$@"; }
go() (
	PATH=$FULL_PATH
	case "$*" in mod* | build) exec go "$@" ;; esac # in the reader's own module
	echo "NAMES ONLY: go $*" >&2
	cd "$CHECKOUT"
	for word; do
		case "$last $word" in
		"-C "*) cd "$word" ;;
		"-run ^$") ;;
		"-run "* | "-bench "*)
			grep -rhoP --include '*_test.go' '^func \K(Test|Benchmark|Example)\w*' . | grep -E "${word%%/*}" >/dev/null ;;
		*" ./"*) [ -d "${word%...}" ] ;;
		esac
		last=$word
	done
)
