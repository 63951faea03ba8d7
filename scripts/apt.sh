# shellcheck shell=bash
# Sourced: what the scripts that install Debian packages share.

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Usage: missing_packages ROOT PACKAGE...
missing_packages() {
    local package
    for package in "${@:2}"; do
        [[ $(dpkg-query --admindir "${1%/}/var/lib/dpkg" -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            echo "$package"
    done
}
