// Package access gives people credentials of their own, and takes those back.
//
// A credential is a certificate. Its group has the rights, by a binding that lasts for as long as the cluster lists
// the credential. To revoke is to raise the person's cutoff, which Kubernetes' programs check, and which is part of the group's name.
package access

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/rotation"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	defaultLifetime = 365 * 24 * time.Hour
	// mostCredentials keeps the record, and each binding, well within what etcd takes.
	mostCredentials = 1000
)

var userName = regexp.MustCompile(`^[\pL\pN][\pL\pN._@+-]{0,63}$`)

// complete checks an order, and fills in what it leaves out.
func complete(order wire.AccessOrder, people []wire.Credential) (wire.AccessOrder, error) {
	if order.User == "" || order.User == api.Administrator {
		if cmp.Or(order.Role, api.AccessAdmin) != api.AccessAdmin || order.Namespace != "" {
			return order, errors.New("the plain kubeconfig is an administrator's: for a role or a namespace, name a person with --user")
		}
		order.User, order.Role, order.Lifetime = api.Administrator, api.AccessAdmin, cmp.Or(order.Lifetime, pki.ExternalLifetime)
	}
	theirs := slices.DeleteFunc(slices.Clone(people), func(c wire.Credential) bool { return c.User != order.User })
	if order.Role == "" && order.Namespace == "" && len(theirs) > 0 {
		last := theirs[len(theirs)-1]
		order.Role, order.Namespace = last.Role, last.Namespace
	}
	order.Role, order.Lifetime = cmp.Or(order.Role, api.AccessView), cmp.Or(order.Lifetime, defaultLifetime)
	switch {
	case !userName.MatchString(order.User):
		return order, fmt.Errorf("%.80q is not a person's name: use up to 64 letters, digits and . _ @ + -, with a letter or a digit first", order.User)
	case !slices.Contains([]string{api.AccessView, api.AccessEdit, api.AccessAdmin}, order.Role):
		return order, fmt.Errorf("%.80q is not a role: use view, edit or admin", order.Role)
	case order.Namespace != "" && len(validation.IsDNS1123Label(order.Namespace)) > 0:
		return order, fmt.Errorf("%.80q is not the name of a namespace", order.Namespace)
	case order.Lifetime < time.Second || order.Lifetime > pki.ExternalLifetime:
		return order, errors.New("a credential lasts from a second to ten years")
	case len(people) >= mostCredentials && len(theirs) == 0 && order.User != api.Administrator:
		return order, fmt.Errorf("the cluster lists %d credentials, and takes no more: revoke some, or use `oidc`", mostCredentials)
	}
	return order, nil
}

// listed leaves out those that were revoked, also by a cutoff that came back after a restore.
func listed(r datastore.Registry) []wire.Credential {
	return slices.DeleteFunc(slices.Clone(r.Trust.People), func(c wire.Credential) bool { return c.Serial < r.Trust.Cutoffs[c.User].Serial })
}

// with returns the list with one more at its end, in place of any with the same rights.
func with(people []wire.Credential, fresh wire.Credential) []wire.Credential {
	var next []wire.Credential
	for _, c := range people {
		switch {
		case c.User != fresh.User || c.Role != fresh.Role || c.Namespace != fresh.Namespace:
			next = append(next, c)
		case c.Token == fresh.Token:
			fresh.Expires = max(fresh.Expires, c.Expires)
		}
	}
	return append(next, fresh)
}

// isReplaced is true of a credential whose CA no longer counts.
func isReplaced(c wire.Credential, s rotation.State) bool {
	return s.Token != "" && c.Token != s.Token && !s.Overlaps()
}

func groupOf(c wire.Credential, r datastore.Registry) string {
	return strings.TrimSuffix(fmt.Sprintf("nodeinit:%s:%d:%s:%s", c.User, r.Trust.Cutoffs[c.User].Serial, c.Role, c.Namespace), ":")
}

// bindingsOf has one for each role in each place. The plain administrator's is first.
func bindingsOf(r datastore.Registry) (bindings []kube.Binding) {
	for _, c := range append([]wire.Credential{{User: api.Administrator, Role: api.AccessAdmin}}, listed(r)...) {
		b := kube.Binding{Name: "nodeinit:people:" + c.Role, Namespace: c.Namespace, Role: c.Role}
		if c.Role == api.AccessAdmin && c.Namespace == "" {
			b.Role = "cluster-admin"
		}
		i := slices.IndexFunc(bindings, func(other kube.Binding) bool { return other.Name == b.Name && other.Namespace == b.Namespace })
		if i < 0 {
			i, bindings = len(bindings), append(bindings, b)
		}
		bindings[i].Groups = append(bindings[i].Groups, groupOf(c, r))
	}
	return bindings
}
