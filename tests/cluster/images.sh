#!/usr/bin/env bash
# Builds the Compose file's images with Podman, as root and without a registry, and keeps them in FOLDER.
# Debian 12 from debootstrap stands in for the two base images. Usage: images.sh FOLDER
set -euo pipefail
folder=$(realpath -m "$1")
cd "$(dirname "$0")/../.."
mkdir -p "$folder"

cat >"$folder/storage.conf" <<END
[storage]
driver = "overlay"
graphroot = "$folder/storage"
runroot = "$folder/run"
END
cat >"$folder/containers.conf" <<END
[containers]
cgroups = "disabled"
default_ulimits = []
log_driver = "k8s-file"
[engine]
runtime = "crun"
cgroup_manager = "cgroupfs"
events_logger = "file"
tmp_dir = "$folder/tmp"
[network]
network_backend = "netavark"
network_config_dir = "$folder/networks"
END
export CONTAINERS_STORAGE_CONF=$folder/storage.conf CONTAINERS_CONF=$folder/containers.conf

build=(podman build --isolation chroot --network host --format docker --pull=never)
# pip and uv trust this machine's certificates, and take torch from pip's local wheels if it has any.
lent=(--volume /etc/ssl/certs:/etc/ssl/certs:ro)
wheels=${PIP_FIND_LINKS:-}
[ ! -d "$wheels" ] || lent+=(--volume "$wheels:/wheels:ro")

if ! podman image exists localhost/stand-in; then
    root=$(mktemp -d)
    trap 'rm -rf --one-file-system "$root"' EXIT
    unshare --mount debootstrap --variant=minbase \
        --include=python3,python3-venv,ca-certificates,hostname bookworm "$root" >/dev/null
    chmod 755 "$root"
    mkdir "$root/wheels"
    rm "$root"/var/cache/apt/archives/*.deb
    echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/quick"
    certificates=/etc/ssl/certs/ca-certificates.crt
    tar -C "$root" -c . | podman import --quiet \
        --change "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin" \
        --change "ENV SSL_CERT_FILE=$certificates" --change "ENV PIP_CERT=$certificates" \
        --change "ENV UV_FIND_LINKS=/wheels" - localhost/stand-in
fi

"${build[@]}" --tag "docker.io/library/$(grep -o 'postgres:[0-9][^ ]*-bookworm' docker/compose.yaml)" \
    tests/cluster/postgres &
# DEVICE=cpu would fetch torch from its maker's index.
"${build[@]}" "${lent[@]}" --build-arg BASE=localhost/stand-in --build-arg DEVICE=cuda \
    --tag docker.io/library/hfsweep:cpu --file docker/Dockerfile .
wait $!
podman image prune --force >/dev/null
