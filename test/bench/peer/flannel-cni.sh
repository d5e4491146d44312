#!/bin/sh
# Stands in for flannel's CNI plugin, which also only hands the node's range to the bridge plugin.
set -eu
if [ "$CNI_COMMAND" = VERSION ]; then
	exec /opt/cni/bin/bridge
fi
# shellcheck source=/dev/null
. /run/flannel/subnet.env
exec /opt/cni/bin/bridge <<END
{"cniVersion": "1.0.0", "name": "cbr0", "type": "bridge", "mtu": $FLANNEL_MTU, "hairpinMode": true, "isDefaultGateway": true,
 "ipam": {"type": "host-local", "subnet": "${FLANNEL_SUBNET%.*}.0/24", "routes": [{"dst": "$FLANNEL_NETWORK"}]}}
END
