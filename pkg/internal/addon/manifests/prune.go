package manifests

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

// given is an object that the node's configuration has held.
type given struct {
	kube.Ref
	Digest string `json:"digest"`
}

// foundKey is where the ledger says that an object was there before any manifest had it.
func foundKey(ref kube.Ref) string { return "found." + latestKey(ref) }

// noteIfFound keeps a revision that is taken back from deleting what it only took over.
func noteIfFound(ctx context.Context, client *kube.Client, o object, applied map[string]string) error {
	ref := kube.RefOf(o.Unstructured)
	if applied[o.latestKey()] != "" {
		return nil
	}
	if found, err := client.MadeByOthers(ctx, ref); err != nil || !found {
		return err
	}
	return client.SetSystemNotes(ctx, ledger, map[string]*string{foundKey(ref): new(ref.String())})
}

// dropped returns what the configuration has lost, unless it was found, or another has applied a different one since.
func dropped(before []given, now []object, applied map[string]string) (refs []kube.Ref) {
	for _, old := range before {
		kept := slices.ContainsFunc(now, func(o object) bool { return old.Same(kube.RefOf(o.Unstructured)) })
		if !kept && applied[latestKey(old.Ref)] == old.Digest && applied[foundKey(old.Ref)] == "" {
			refs = append(refs, old.Ref)
		}
	}
	return refs
}

// prune deletes the objects that were taken out, but for those that may hold data. It waits until all
// others are applied, since a slip in a text or in an object's successor must cost nothing.
func (a *Applier) prune(ctx context.Context, client *kube.Client, objects []object, complete bool) error {
	file := state.File[[]given]{Path: filepath.Join(a.Dir, "manifest-objects.json"), Format: 1}
	before, _, err := file.Load()
	if err != nil || len(before)+len(objects) == 0 {
		return err
	}
	var now []given
	for _, o := range objects {
		now = append(now, given{kube.RefOf(o.Unstructured), o.digest})
	}
	if !complete {
		return file.Save(append(slices.DeleteFunc(before, func(old given) bool { return slices.Contains(now, old) }), now...))
	}
	applied, err := client.SystemNotes(ctx, ledger)
	if err != nil {
		return err
	}
	for _, ref := range dropped(before, objects, applied) {
		if ref.MayHoldData() {
			continue
		}
		if err := client.DeleteAny(ctx, ref); err != nil {
			return fmt.Errorf("delete %s: %w", ref, err)
		}
		slog.Info("deleted an object that the manifests no longer have", "object", ref.String())
		// Its digest stays, so that a voter which is behind does not make it again.
		if err := client.SetSystemNotes(ctx, ledger, map[string]*string{latestKey(ref): nil}); err != nil {
			return err
		}
	}
	return file.Save(now)
}
