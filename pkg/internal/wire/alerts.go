package wire

// The routes by which the operator learns what happens.
const (
	// RouteTestAlerts and RouteOutage are answered by any node with the full token.
	RouteTestAlerts = "/v1/alerts/test"
	// RouteOutage is how nodes without a leader agree on who says so, and how they tell the next leader.
	RouteOutage       = "/v1/alerts/outage"
	RouteTimeline     = "/v1/timeline"
	RouteApplications = "/v1/applications"
)
