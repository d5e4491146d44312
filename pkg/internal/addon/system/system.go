// Package system keeps the objects that every cluster needs: DNS, and the
// rights of the node's own components.
package system

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"io"
	"log/slog"
	"net/netip"
	"text/template"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/watch"
)

//go:embed *.yaml
var manifests embed.FS

const (
	reapplyPeriod = 5 * time.Minute
	// giveUpAfter turns a lasting failure into an exit, which the daemon reports.
	giveUpAfter = 20 * time.Second
)

// Applier applies the objects and puts back what is deleted. Applying is
// idempotent, so every control-plane node runs one, with no election.
type Applier struct {
	Client     *kube.Client
	DNSAddress netip.Addr
}

// Run applies now and then until ctx ends.
func (a *Applier) Run(ctx context.Context) error {
	objects, err := Objects(a.DNSAddress)
	if err != nil {
		return err
	}
	for {
		if err := a.applyPatiently(ctx, objects); err != nil {
			return err
		}
		if !watch.Wait(ctx, reapplyPeriod) {
			return nil
		}
	}
}

func (a *Applier) applyPatiently(ctx context.Context, objects []*unstructured.Unstructured) error {
	for began := time.Now(); ; {
		var failed []*unstructured.Unstructured
		var first error
		for _, object := range objects {
			if err := a.Client.Apply(ctx, object); err != nil {
				failed, first = append(failed, object), cmp.Or(first, err)
			}
		}
		if objects = failed; first == nil || !watch.Wait(ctx, 500*time.Millisecond) {
			return nil
		}
		if time.Since(began) > giveUpAfter {
			return first
		}
		slog.Debug("applying again", "error", first)
	}
}

// Objects returns the objects, the rights first: no node's network starts without them.
func Objects(dnsAddress netip.Addr) ([]*unstructured.Unstructured, error) {
	templates, err := template.ParseFS(manifests, "*.yaml")
	if err != nil {
		return nil, err
	}
	values := struct {
		DNSAddress                netip.Addr
		Domain, KubeletClientUser string
	}{dnsAddress, cluster.Domain, kube.KubeletClientUser}
	var text bytes.Buffer
	for _, name := range []string{"rights.yaml", "dns.yaml"} {
		if err := templates.ExecuteTemplate(&text, name, values); err != nil {
			return nil, err
		}
		text.WriteString("---\n")
	}

	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(&text); ; {
		object := new(unstructured.Unstructured)
		if err := decoder.Decode(object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
}
