package wire

// The routes that each node answers for itself.
const (
	RouteNode    = "/v1/node"
	RouteRestore = "/v1/restore"
	RouteRecover = "/v1/recover"
	RouteRelease = "/v1/release"
	RouteLogs    = "/v1/logs"
	RouteSystem  = "/v1/system"
	RouteVitals  = "/v1/vitals"

	// RouteBundle is a task that takes an upload, and gives out a bundle by its digest.
	RouteBundle = "/v1/bundle"

	// These are tasks, and take the image's name in the query.
	RoutePullImage      = "/v1/images/pull"
	RouteImportImages   = "/v1/images/import"
	RouteRemoveImage    = "/v1/images/remove"
	RouteImagePlatforms = "/v1/images/platforms"
)

// The routes that the leader answers.
const (
	RouteCheckIn     = "/v1/check-in"
	RouteCredentials = "/v1/credentials"
	RouteStatus      = "/v1/status"
	RouteKubeconfig  = "/v1/kubeconfig"
	RouteBackup      = "/v1/backup"
	RouteRemove      = "/v1/remove"
	RouteReboot      = "/v1/reboot"
	RouteShutdown    = "/v1/shutdown"
	RouteRename      = "/v1/rename"
	RouteHalt        = "/v1/halt"
	RouteJoinToken   = "/v1/invite"
	RouteUpgrade     = "/v1/upgrade"
	// RouteStakes takes a node's name in the query, or else the time of a backup.
	RouteStakes = "/v1/stakes"
	// RouteAnnouncements tells the caller which addresses of Services it may hold.
	RouteAnnouncements = "/v1/announcements"
	// RouteIngress tells the caller what its proxy is to serve, and RouteLocalCA gives the root for names under .local.
	RouteIngress = "/v1/ingress"
	RouteLocalCA = "/v1/ingress/ca"
	// RouteTunnel is the stream that an edge node keeps open, and RouteThrough one that leads to a port of it.
	RouteTunnel  = "/v1/tunnel"
	RouteThrough = "/v1/tunnel/through"
	// RouteSources lists the addresses of the nodes that have a bundle, by its digest.
	RouteSources = "/v1/sources"
)
