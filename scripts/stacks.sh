# shellcheck shell=bash disable=SC2034
# Sourced: where the two stacks and the products built for them are.
#   debian  the distribution's PHP and RabbitMQ
#   conda   conda-forge's PHP 8.5 and RabbitMQ 4.2, where micromamba is present

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
conda=${XDG_CACHE_HOME:-$HOME/.cache}/vorpal-bunny/conda
target=${CARGO_TARGET_DIR:-$root/target}

debian_extension=${VB_DEBIAN_EXTENSION:-$target/release/libvorpal_bunny.so}
conda_extension=${VB_CONDA_EXTENSION:-$target/php-8.5/release/libvorpal_bunny.so}
gateway=${VB_GATEWAY:-$target/release/vorpal-bunny-gateway}

stacks=(debian)
if command -v micromamba >/dev/null; then
    stacks+=(conda)
fi
