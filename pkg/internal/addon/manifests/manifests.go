// Package manifests applies the objects in a voter's configuration.
//
// Each is applied once, so that it can be changed or deleted afterwards. The cluster remembers every object that it has been
// given. A node remembers what its own configuration held, by which it tells a change, even one back to an earlier state.
package manifests

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

const (
	// ledger is the ConfigMap that holds the digests of all that was applied.
	ledger = "nodeinit-manifests"
	// patience covers a definition that is not served yet.
	patience = 20 * time.Second
)

// Applier works while the node's own API server is ready.
type Applier struct {
	// Dir is the node's folder on the data partition.
	Dir    string
	Config watch.View[config.Config]
	Admin  watch.View[kube.Access]
	Salt   watch.View[string]
	Health *health.Reporter

	// settled are the texts that have been applied, or have had their time.
	settled watch.Value[[]string]
}

type object struct {
	*unstructured.Unstructured
	digest string
}

func (o object) String() string { return kube.RefOf(o.Unstructured).String() }

// latestKey is where the ledger has the digest with which the object was last applied.
func (o object) latestKey() string { return latestKey(kube.RefOf(o.Unstructured)) }

func latestKey(ref kube.Ref) string {
	return fmt.Sprintf("latest.%.12x", sha256.Sum256([]byte(ref.Group()+" "+ref.String())))
}

// due takes the ledger, and whether the object was edited in this node's seed. The
// same edit in a second seed is not due, since it would undo what the user did in between.
func (o object) due(applied map[string]string, edited bool) bool {
	return applied[o.digest] == "" || edited && applied[o.latestKey()] != o.digest
}

// read goes on past a bad text, and puts first what other objects need. The salt keeps a digest from giving a Secret away.
func read(texts []string, salt string) (objects []object, failure error) {
	for i, text := range texts {
		found, err := kube.Objects(strings.NewReader(text))
		if err != nil {
			failure = cmp.Or(failure, fmt.Errorf("item %d: %w", i+1, err))
		}
		for _, one := range found {
			encoded, _ := one.MarshalJSON() // It came from JSON.
			mac := hmac.New(sha256.New, []byte(salt))
			mac.Write(encoded)
			objects = append(objects, object{one, hex.EncodeToString(mac.Sum(nil)[:12])})
		}
	}
	basic := func(o object) bool { return o.GetKind() == "Namespace" || o.GetKind() == "CustomResourceDefinition" }
	slices.SortStableFunc(objects, func(a, b object) int { return cluster.TrueFirst(basic(a), basic(b)) })
	return objects, failure
}

// Run tries again for as long as an object is refused.
func (a *Applier) Run(ctx context.Context) error {
	var session kube.Session
	return watch.While(ctx, a.Admin, func(access kube.Access) bool { return access.Server != "" }, func(ctx context.Context) error {
		texts := func(c config.Config) string { return fmt.Sprintf("%x", sha256.Sum256(kube.Encode(c.Manifests))) }
		return watch.Each(ctx, a.Config, texts, func(ctx context.Context, _ string) error {
			a.converge(ctx, &session, a.Config.Get())
			return nil
		})
	})
}

// ActedOn is also true of a node that has no API server to apply them to.
func (a *Applier) ActedOn(c config.Config) bool {
	return a.Admin.Get().Server == "" || slices.Equal(a.settled.Get(), c.Manifests)
}

func (a *Applier) converge(ctx context.Context, session *kube.Session, c config.Config) {
	objects, unreadable := read(c.Manifests, a.Salt.Get())
	a.Health.Set(condition(unreadable))
	for began := time.Now(); ; {
		client, err := session.Client(a.Admin.Get())
		if err == nil {
			err = a.apply(ctx, client, objects)
			err = cmp.Or(err, a.prune(ctx, client, objects, unreadable == nil && err == nil))
		}
		if err == nil || ctx.Err() == nil && time.Since(began) > patience {
			a.Health.Set(condition(cmp.Or(unreadable, err)))
			a.settled.Set(c.Manifests)
		}
		if err == nil || !watch.Wait(ctx, min(time.Second+time.Since(began)/10, time.Minute)) {
			return
		}
	}
}

// apply goes on past an object that is refused, and returns the first refusal.
func (a *Applier) apply(ctx context.Context, client *kube.Client, objects []object) (failure error) {
	file := state.File[[]string]{Path: filepath.Join(a.Dir, "manifests.json"), Format: 1}
	own, remembers, err := file.Load()
	if err != nil {
		return err
	}
	applied, err := client.SystemNotes(ctx, ledger)
	if err != nil {
		return err
	}
	var settled []string
	for _, o := range objects {
		var err error
		if o.due(applied, remembers && !slices.Contains(own, o.digest)) {
			if err = noteIfFound(ctx, client, o, applied); err == nil {
				err = client.ApplyAny(ctx, o.Unstructured)
			}
			if err == nil {
				slog.Info("applied a manifest of the seed", "object", o.String())
				err = client.SetSystemNotes(ctx, ledger, map[string]*string{o.digest: new(o.String()), o.latestKey(): &o.digest})
			}
		}
		if err == nil {
			settled = append(settled, o.digest)
			continue
		}
		failure = cmp.Or(failure, fmt.Errorf("%s: %w", o, err))
		if !remembers || slices.Contains(own, o.digest) {
			settled = append(settled, o.digest) // It is no edit, so the ledger alone says whether it is due.
		}
	}
	return cmp.Or(failure, file.Save(settled))
}

func condition(err error) health.Condition {
	if err == nil {
		return health.Condition{}
	}
	return health.Condition{
		Code:   health.ManifestFailing,
		Cause:  health.Printable(fmt.Sprintf("cannot apply one of the seed's manifests: %.400s", err)),
		Remedy: "The others are applied. Correct it in the seed and run `nodeinit apply`, or give the cluster what it lacks.",
	}
}
