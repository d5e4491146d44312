#!/bin/bash
# Unpacks /images into containerd's store. It runs inside the peer's root, in namespaces of its own.
set -euo pipefail

echo 'version = 3
disabled_plugins = ["io.containerd.grpc.v1.cri"]' >/images/config.toml
mount -t tmpfs run /run
containerd --config /images/config.toml --log-level error &
for archive in /images/*.tar; do
	timeout 60 sh -c 'until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done'
	ctr --namespace k8s.io images import --local "$archive" </dev/null
done
kill $!
wait
