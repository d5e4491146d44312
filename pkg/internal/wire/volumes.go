package wire

// The routes for local volumes. The leader answers the last two.
const (
	RouteVolumes       = "/v1/volumes"
	RouteAcceptVolumes = "/v1/volumes/accept"
	RouteDiscardVolume = "/v1/volumes/discard"
	RouteMakeVolume    = "/v1/volumes/make"
	RouteExportVolume  = "/v1/volumes/export"
	RouteFormatDisk    = "/v1/volumes/format"
	RouteRestoreVolume = "/v1/volumes/restore"
	RouteSyncVolumes   = "/v1/volumes/sync"
)

// The routes for mirrored volumes. The leader answers the last two.
const (
	RouteOfferCopy   = "/v1/mirrors/offer"
	RouteReportCopy  = "/v1/mirrors/report"
	RoutePromoteCopy = "/v1/mirrors/promote"
)
