#!/bin/sh
# Installs those of the named Debian packages that are missing. Elsewhere, `callguard doctor` says what to install.
set -eu
command -v apt-get >/dev/null || exit 0

missing=
for package in "$@"; do
    # Newer releases have renamed some libraries with the suffix t64.
    dpkg-query --show --showformat='${db:Status-Status}\n' "$package" "${package}t64" 2>/dev/null |
        grep -qx installed || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing system packages:$missing"
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
# Tests start their own servers. Debian would start a new one at once, and at each boot, on every interface.
if [ -d /run/systemd/system ]; then
    for package in $missing; do
        case $package in coturn | janus | nginx) $sudo systemctl mask "$package.service" ;; esac
    done
fi
$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $missing
