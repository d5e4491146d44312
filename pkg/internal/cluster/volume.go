package cluster

// Claim is what it takes to make a PersistentVolumeClaim again.
type Claim struct {
	Namespace   string   `json:"namespace"`
	Name        string   `json:"name"`
	Class       string   `json:"class,omitempty"`
	Size        string   `json:"size,omitempty"`
	AccessModes []string `json:"accessModes,omitempty"`
	// Retain is true if its volume is to outlast it.
	Retain bool `json:"retain,omitempty"`
	// Labels and Annotations let a tool such as Helm take the claim for its own.
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// String returns NAMESPACE/NAME, or nothing for the zero Claim.
func (c Claim) String() string {
	if c.Name == "" {
		return ""
	}
	return c.Namespace + "/" + c.Name
}

// Witness is how far the disk of a sole voter had got, as another node remembers it.
type Witness struct {
	// Stamp tells one from the next.
	Stamp string `json:"stamp"`
	// Sealed is by the leader, so that a holder of the worker token cannot make one up.
	Sealed []byte `json:"sealed"`
}

// MirrorPrefix begins the folder of each copy of a mirrored volume.
const MirrorPrefix = "mirror-pvc-"

// Duties are what a node does for mirrored volumes, as far as it bears on taking the node down.
type Duties struct {
	// LastCopy is a claim of which it has the only good copy, if there is one. That is Passing while the other catches up.
	LastCopy string
	Passing  bool
	// Partners have the other copies.
	Partners []NodeID
}

// Obstacle is empty if the node could go down.
func (d Duties) Obstacle(node string) string {
	switch {
	case d.LastCopy == "":
		return ""
	case d.Passing:
		return node + " has the only good copy of " + d.LastCopy + " until the other has caught up"
	}
	return node + " has the only good copy of " + d.LastCopy + "; `nodeinit doctor` says what the other lacks, and --force goes on without it"
}
