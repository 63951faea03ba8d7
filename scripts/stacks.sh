# shellcheck shell=bash disable=SC2034
# Sourced: where the stacks and the products built for them are. A stack is a PHP and a RabbitMQ.
#   forky   Debian forky's, in a tree of their own. It is the default
#   trixie  Debian trixie's, likewise. It is there for its older frameworks, and runs only their tests
#   debian  the machine's own
#   conda   conda-forge's PHP 8.5 and RabbitMQ 4.2, where micromamba is present

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/vorpal-bunny
conda=$cache/conda
mago_version=1.29.0
mago=$cache/mago-$mago_version/bin/mago
target=${CARGO_TARGET_DIR:-$root/target}
gateway=${VB_GATEWAY:-$target/release/vorpal-bunny-gateway}

# Debian releases, each installed in $cache/NAME by scripts/install-tree. To add one, name it here.
trees=(forky trixie)
stacks=("${trees[@]}" debian)
if command -v micromamba >/dev/null; then
    stacks+=(conda)
fi
default_stack=${stacks[0]}

# Usage: runs_on STACK FOLDER
# Whether a folder of php-tests belongs on a stack. Only the trees have the frameworks.
runs_on() {
    case $2 in
        symfony | laravel | monolog) is_tree "$1" ;;
        *) [[ $1 != trixie ]] ;;
    esac
}

is_tree() {
    [[ " ${trees[*]} " == *" $1 "* ]]
}

check_stack() {
    if ! is_tree "$1" && [[ $1 != debian && $1 != conda ]]; then
        echo "There is no stack '$1'. The stacks are ${trees[*]}, debian and conda." >&2
        exit 2
    fi
}

# Where scripts/build leaves a stack's extension.
built_extension() {
    echo "$target/stacks/$1/libvorpal_bunny.so"
}

# The one that a sandbox loads. VB_FORKY_EXTENSION and its like name another build.
extension_under_test() {
    local override=VB_${1^^}_EXTENSION
    echo "${!override:-$(built_extension "$1")}"
}
