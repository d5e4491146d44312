#!/bin/bash
# Usage: cluster-usage.sh ARCH
# Saves the lab's kubeconfig where the user can read it, and says how to go on.
set -euo pipefail

kubeconfig=$PWD/dist/kubeconfig
(umask 077 && scripts/as-root.sh bin/nodeinit lab kubeconfig >"$kubeconfig")
ln -sfn "image-$1/kubernetes" bin/kubectl
sudo=$([ "$(id -u)" = 0 ] || echo 'sudo ')

cat <<TEXT

The cluster is up. Its kubeconfig is $kubeconfig

  export KUBECONFIG=$kubeconfig
  bin/kubectl get nodes
  ${sudo}bin/nodeinit lab ui
  ${sudo}bin/nodeinit lab status
  ${sudo}bin/nodeinit lab down
TEXT
