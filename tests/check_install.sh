#!/usr/bin/env bash
# Installs the committed tree as a wheel, as an sdist and from git, and runs each away from it.
# Then runs the tests that the sdist ships.
set -euo pipefail
repository=$(git rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

git clone -q "$repository" source
"${PYTHON:-python3}" -m venv tools
tools/bin/pip install -q build
tools/bin/python -m build --outdir dist source >build.log 2>&1 || { cat build.log; exit 1; }
rm -rf source

for package in dist/*.whl dist/*.tar.gz "git+file://$repository"; do
    "${PYTHON:-python3}" -m venv --clear user
    user/bin/pip install -q "$package"
    user/bin/python -c "import satrnn; assert satrnn.attribute(satrnn.load(), 42).alpha.any()"
    user/bin/satrnn attribute 42 >/dev/null
    user/bin/satrnn report --window 40 --force >/dev/null
    echo "works: $package"
done

# The unpacked sdist has no compiled kernels, so its tests import the installed package.
tar -xzf dist/*.tar.gz
user/bin/pip install -q --force-reinstall "$(echo dist/*.whl)[test]"
(cd satrnn-*/ && ../user/bin/pytest -q -m 'not slow')
