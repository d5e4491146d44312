package ingress

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/translate"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

const (
	// answerHold is the longest that the leader holds an answer back.
	answerHold = 20 * time.Second
	// mostTaken keeps a report within the size of a message.
	mostTaken = 100
)

// report is what a node with the full token tells the leader, as it asks for its order.
type report struct {
	// Has is the digest of its order, and Serves that of the one by which its proxy goes, if that runs.
	Has    string `json:"has,omitempty"`
	Serves string `json:"serves,omitempty"`
	// Taken are names for which another device answers, with its address.
	Taken map[string]netip.Addr `json:"taken,omitempty"`
}

// order is zero for a node that is to run no proxy. It has only its Digest if the node has that.
type order struct {
	Digest string `json:"digest,omitempty"`
	// Table is a routes.Table, which the daemon only passes on.
	Table json.RawMessage       `json:"table,omitempty"`
	Names map[string]netip.Addr `json:"names,omitempty"`
}

// orderOf takes a result whose table is complete.
func orderOf(result translate.Result) order {
	o := order{Table: kube.Encode(result.Table), Names: map[string]netip.Addr{}}
	for name, host := range result.Hosts {
		if address := result.Table.Fronts[host.Front].Address; routes.IsLocal(name) && !strings.HasPrefix(name, "*") && address.Is4() {
			o.Names[name] = address
		}
	}
	o.Digest = fmt.Sprintf("%.12x", sha256.Sum256(append(kube.Encode(o.Names), o.Table...)))
	return o
}

// nameWarnings takes what the reports say is taken.
func nameWarnings(result translate.Result, taken map[string]netip.Addr) (all []kube.Warning) {
	for name, rival := range taken {
		if host, served := result.Hosts[name]; served {
			all = append(all, kube.Warning{About: host.About, Reason: "NameTaken", Message: fmt.Sprintf("%s is not announced, since the device at %s has that name. Rename one of the two.", name, rival)})
		}
	}
	return all
}
