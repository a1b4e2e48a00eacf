#!/bin/sh
# A Glidepool pilot. Keep this file private: its last lines hold a ticket to a pool.
# The shell never reads that far, so no trace can show it. Every name starts with gp_, because the
# site's setup runs in this shell.
# shellcheck disable=SC2154,SC2317,SC3028,SC3047,SC3054

# @settings@

gp_say() { printf 'glidepool: %s\n' "$*"; }

# Runs a system tool, whatever setup has done to PATH.
gp_tool() { PATH=${PATH-}:/usr/bin:/bin "$@"; }

gp_fail() {
    { set +eux; } 2>/dev/null
    trap - EXIT
    trap '' HUP INT TERM USR1 USR2 XCPU
    [ -z "$gp_child" ] || gp_kill "$gp_child"
    [ -z "$gp_bundle" ] || gp_tool rm -rf "$gp_bundle"
    printf 'glidepool pilot failed on %s: %s\n' "$gp_node" "$*"
    exit 1
}

gp_kill() {
    # shellcheck disable=SC2046
    set -- "$1" $(gp_tool cat /proc/"$1"/task/*/children 2>/dev/null)
    kill -KILL "$1" 2>/dev/null
    shift
    for gp_pid; do gp_kill "$gp_pid"; done
}

gp_catch_signals() {
    for gp_signal in HUP INT TERM USR1 USR2 XCPU; do
        # shellcheck disable=SC2064
        trap "gp_fail \"It received SIG$gp_signal while \$gp_doing\"" "$gp_signal"
    done
}

gp_step() {
    gp_doing=$1
    gp_say "$1"
}

# A shell acts on a signal at once only while it waits for a child in the background.
gp_wait_for() {
    "$@" </dev/null &
    gp_child=$!
    wait "$gp_child"
    gp_status=$? gp_child=
    return "$gp_status"
}

gp_switch_to_bash() {
    gp_bash=$(gp_tool command -v bash) || return 0
    gp_ask='type module >/dev/null 2>&1 && echo has-module'
    if ! "$gp_bash" -c "$gp_ask" >/dev/null 2>&1 </dev/null; then
        case $("$gp_bash" -l -c "$gp_ask" 2>/dev/null </dev/null) in
        *has-module*) set -- -l ;;
        esac
    fi
    exec "$gp_bash" "$@" "$gp_script" --in-bash "$gp_started" "$gp_node" </dev/null
}

gp_before_setup() {
    gp_step "running setup"
    gp_before=$gp_newline$(export -p)$gp_newline
    trap 'gp_fail "The site setup stopped with status $?"' EXIT
}

gp_after_setup() {
    IFS=" 	$gp_newline"
    gp_catch_signals
    # The copies are for jobs: a wrapper around the pilot's Python may change the originals.
    for gp_name in $(export -p | gp_changed_names); do
        eval "[ -z \"\${$gp_name+set}\" ] || export gp_job_$gp_name=\"\$$gp_name\""
        gp_exported="$gp_exported --pass-env=$gp_name"
    done
}

# Unlike set -e, this spares the files that setup sources, which are seldom fit for it.
gp_setup_error() {
    [ "$2" -gt 1 ] || gp_fail "The site setup failed with status $1"
}

gp_changed_names() {
    while IFS= read -r gp_line; do
        case $gp_before in *"$gp_newline$gp_line$gp_newline"*) continue ;; esac
        case $gp_line in "export "* | "declare -"*) ;; *) continue ;; esac
        gp_name=${gp_line%%=*}
        gp_name=${gp_name##* }
        case $gp_name in
        '' | *[!A-Za-z0-9_]* | gp_* | _ | PWD | OLDPWD | SHLVL) ;;
        *) printf '%s\n' "$gp_name" ;;
        esac
    done
}

gp_make_bundle() {
    [ -z "$gp_bundle" ] || return 0
    gp_expand_work_dir
    case $gp_work_dir in /*) ;; *) gp_work_dir=$PWD/$gp_work_dir ;; esac
    gp_made=$(gp_tool mkdir -p "$gp_work_dir" 2>&1 &&
        gp_tool mktemp -d "$gp_work_dir/glidepool-bundle-XXXXXXXX" 2>&1) ||
        gp_fail "Cannot work in $gp_work_dir, so the site needs another work_dir: $gp_made"
    gp_bundle=${gp_made##*"$gp_newline"}
}

# Tries each Python in the given directories, and keeps what was wrong with the others.
gp_search() {
    for gp_directory; do
        for gp_candidate in "$gp_directory"/python3 "$gp_directory"/python3.[1-9][0-9] \
            "$gp_directory"/python3.9 "$gp_directory"/python; do
            gp_try_python "$gp_candidate" && return 0
        done
    done
    return 1
}

gp_try_python() {
    [ -f "$1" ] || return 1
    if gp_answer=$("$1" -I -S -c "$gp_probe" 2>&1 </dev/null); then
        case $gp_answer in *"is fit")
            gp_python=$1
            return 0
            ;;
        esac
    else
        gp_answer=${gp_answer:-it exited with status $?}
    fi
    gp_problem=$(printf '%s\n' "${gp_answer:-it is not a Python}" | gp_telling_line)
    case $gp_problem in "Unknown option"*) gp_problem="it is Python 2" ;; esac
    gp_problem=${gp_problem#"$1: "}
    case $gp_problems in *"$gp_problem"*) ;; *) gp_problems="$gp_problems; $1: $gp_problem" ;; esac
    return 1
}

gp_telling_line() {
    IFS= read -r gp_best
    while IFS= read -r gp_line; do
        case $gp_line in *[Ee]rror*) gp_best=$gp_line ;; esac
    done
    printf '%s' "$gp_best"
}

gp_find_python() {
    gp_step "looking for Python"
    gp_problems='' gp_rest=${PATH-}:
    while [ -n "$gp_rest" ]; do
        gp_directory=${gp_rest%%:*} gp_rest=${gp_rest#*:}
        case $gp_directory in /*) gp_search "$gp_directory" && return 0 ;; esac
    done
    gp_try_python /usr/libexec/platform-python && return 0
    gp_problems=${gp_problems#; }
    [ -n "$gp_python_url" ] || gp_fail "No working Python 3.9 or newer, so the site needs a" \
        "setup that loads one, or a python_url: ${gp_problems:-there is none in ${PATH-}}"
    gp_fetch_python
}

gp_fetch_python() {
    gp_step "fetching python_url"
    gp_make_bundle
    gp_archive=$gp_bundle/python.tar gp_problems=''
    gp_wait_for gp_download || gp_fail "Cannot fetch python_url (status $gp_status)"
    if [ -n "$gp_python_sha256" ]; then
        gp_sum=$(gp_tool sha256sum <"$gp_archive") || gp_fail "Cannot check python_url's SHA-256"
        [ "${gp_sum%% *}" = "$gp_python_sha256" ] ||
            gp_fail "The SHA-256 of python_url is ${gp_sum%% *}, not $gp_python_sha256"
    fi
    gp_tool mkdir "$gp_bundle/python"
    gp_wait_for gp_untar || gp_fail "Cannot unpack python_url"
    gp_tool rm -f "$gp_archive"
    gp_search "$gp_bundle"/python/bin "$gp_bundle"/python/*/bin "$gp_bundle"/python/*/*/bin ||
        gp_fail "No working Python 3.9 or newer in python_url${gp_problems:-; no bin/python3}"
}

gp_untar() {
    set -- -f "$gp_archive" -C "$gp_bundle/python"
    gp_tool tar -x "$@" || gp_tool tar -xz "$@" 2>/dev/null # BusyBox's may have to be told
}

gp_download() {
    case $gp_python_url in /* | file:///*)
        gp_tool cp "${gp_python_url#file://}" "$gp_archive"
        return
        ;;
    esac
    if command -v curl >/dev/null; then
        curl -fsSLg --retry 2 --connect-timeout 20 --speed-limit 1000 --speed-time 60 \
            -o "$gp_archive" --url "$gp_python_url"
    elif command -v wget >/dev/null; then
        # BusyBox's wget has no --version, and some builds of it crash on -T.
        ! wget --version >/dev/null 2>&1 || set -- -T 30 -t 3
        # No wget can be told to print errors and nothing else.
        gp_answer=$(wget "$@" -O "$gp_archive" -- "$gp_python_url" 2>&1) && return 0
        gp_status=$?
        printf '%s\n' "$gp_answer" | gp_tool tail -n 3
        return "$gp_status"
    else
        echo "the node has neither curl nor wget"
        return 127
    fi
}

gp_validate() {
    gp_step "running the validate command \`$2\`"
    gp_wait_for eval "$1" # Followed by ||, a set -e in the command would do nothing.
    [ "$gp_status" = 0 ] || gp_fail "The validate command \`$2\` failed with status $gp_status"
}

gp_start_pilot() {
    gp_step "unpacking the pilot"
    gp_make_bundle
    gp_wait_for "$gp_python" -I -S -c "$gp_unpack" "$gp_script" "$gp_bundle" "$gp_sha256" ||
        gp_fail "Cannot unpack the pilot in $gp_work_dir"
    gp_step "starting the pilot with $gp_python"
    eval "set -- $gp_plugins"
    # With exec, a signal for this script reaches the pilot, and the pilot removes the bundle.
    # shellcheck disable=SC2086
    exec "$gp_python" -I -S -X utf8 "$gp_bundle/pilot.pyz" --batch --bundle="$gp_bundle" \
        --ticket="$gp_bundle/ticket" --work-dir="$gp_work_dir" --node="$gp_node" \
        --started="$gp_started" $gp_options $gp_exported "$@" </dev/null
}

gp_probe='import sys
if sys.version_info < (3, 9): sys.exit("it is Python %d.%d" % sys.version_info[:2])
import ssl, ctypes, zlib, hashlib, fcntl, resource, select
print("is fit")'

gp_unpack='import binascii, hashlib, os, sys
script, bundle, expected = sys.argv[1:]
os.umask(0o077)
try:
    with open(script, "rb") as file:
        ticket, _, text = file.read().rpartition(b"\n# ticket ")[2].partition(b"\n")
    archive = binascii.a2b_base64(text)
    if hashlib.sha256(archive).hexdigest() != expected:
        raise ValueError("wrong checksum")
    for name, data in ("pilot.pyz", archive), ("ticket", ticket):
        with open(os.path.join(bundle, name), "xb") as file:
            file.write(data)
except OSError as error:
    sys.exit(str(error))
except ValueError:
    sys.exit("its checksum is wrong, so this script was cut short or changed on its way")'

gp_newline='
'
gp_bundle='' gp_child='' gp_exported='' gp_doing=starting
exec 2>&1
export PATH
case $0 in /*) gp_script=$0 ;; *) gp_script=$PWD/$0 ;; esac
if [ "${1-}" = --in-bash ]; then
    gp_started=$2 gp_node=$3
    gp_catch_signals
else
    gp_started=$(gp_tool date +%s)
    gp_node=${SLURMD_NODENAME:-${NODE_NAME:-$(gp_tool uname -n)}}
    gp_catch_signals
    gp_say "on node $gp_node"
    [ -z "$gp_wants_bash" ] || gp_switch_to_bash
fi
set --
if [ -n "$gp_setup" ]; then
    # Not in a function, where what it declares would be local.
    gp_before_setup
    if [ -n "${BASH_VERSION-}" ]; then
        trap 'gp_setup_error "$?" "${#BASH_SOURCE[@]}"' ERR
    else
        set -e
    fi
    eval "$gp_setup" </dev/null
    { set +aefuvx; } 2>/dev/null
    trap - EXIT ${BASH_VERSION:+ERR}
    gp_after_setup
fi
gp_find_python
gp_validate_all
gp_start_pilot
exit 1
