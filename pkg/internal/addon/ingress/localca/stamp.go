package localca

// Stamp is the state of the cluster's keys in which a root was last seen.
type Stamp struct {
	// Token is the cluster's newest, and AfterTheft the one that the last `rotate --stolen` has made.
	Token      string `json:"token,omitempty"`
	AfterTheft string `json:"afterTheft,omitempty"`
	// Restored counts up with each restore.
	Restored int64 `json:"restored,omitempty"`
}

// MayBeStolen is true after a theft. It is also true after the restore of a backup from before a rotation, which may have followed a theft.
func (s Stamp) MayBeStolen(now Stamp) bool {
	return s.AfterTheft != now.AfterTheft || s.Restored != now.Restored && s.Token != now.Token
}
