package wire

// The routes for the backups of volumes and images.
const (
	// RouteBackups lists them, and RouteBucketFile gives one of etcd out. Any node with the full token answers.
	RouteBackups    = "/v1/backups"
	RouteBucketFile = "/v1/backups/file"

	// These are jobs for the leader. The caller may offer a file.
	RouteSaveData    = "/v1/backups/save"
	RouteRestoreData = "/v1/backups/restore"
	RouteFetchCopy   = "/v1/backups/fetch"

	// The leader calls these: a job on one repository, a node's free room, and the copies that it keeps for others.
	RouteRestic = "/v1/backups/restic"
	RouteRoom   = "/v1/backups/room"
	RouteCopies = "/v1/backups/copies/"
)
