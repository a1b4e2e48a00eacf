# Sourced from the repository's root. Set PYTHON to choose the interpreter that makes .venv.

fail() {
    echo "$*" >&2
    exit 1
}

install() {
    if [ ! -x .venv/bin/pip ]; then
        python=${PYTHON:-python3}
        version=$("$python" -V 2>&1) || version="not installed"
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
            fail "Glidepool needs Python 3.11 or newer, but $python is $version." \
                "Name a newer one, as in: PYTHON=python3.12 $0"
        "$python" -m venv .venv ||
            fail "Could not make .venv. On Debian and Ubuntu, install python3-venv first."
    fi
    echo "Installing Glidepool into .venv."
    .venv/bin/pip install --quiet --disable-pip-version-check --constraint .ci/pins.txt --editable "$1"
    # An editable install is not byte-compiled, and would start two or three times slower.
    .venv/bin/python -m compileall -q src
}
