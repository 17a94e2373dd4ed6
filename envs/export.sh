#!/bin/sh
# Write the pinned requirements for pip and conda from uv.lock. Run it as: ./run envs/export.sh
set -eu
cd "$(dirname "$0")"
pins=$(uv export --locked --quiet --no-dev --no-emit-project --no-hashes --no-annotate --no-header)
# immutables has no wheel for Python 3.15. These settings install its pure-Python fallback.
build_settings="--config-settings=--global-option=build_py --config-settings=--build-option=--skip-build"
pins=$(echo "$pins" | sed "s/^immutables==.*/& $build_settings/")
header="# Written by envs/export.sh from uv.lock."
printf '%s\n' "$header" "$pins" > requirements.txt
cat > environment.yaml <<YAML
$header
name: hiddentree
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pip
  - pip:
$(echo "$pins" | sed 's/.*/      - "&"/')
YAML
