package ingress

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/pkg/consts"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/translate"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

// definitionsDir has upstream's CRDs for the kinds that we serve.
const definitionsDir = "/usr/share/nodeinit/gateway-api"

// keepDefinitions never deletes one, which would take the user's objects with it.
func keepDefinitions(ctx context.Context, c addon.Controllers) error {
	defer debug.FreeOSMemory() // Reading them takes more than all else in this process.
	class := &gatewayv1.GatewayClass{
		TypeMeta: metav1.TypeMeta{APIVersion: gatewayv1.GroupVersion.String(), Kind: "GatewayClass"}, ObjectMeta: metav1.ObjectMeta{Name: translate.Class},
		Spec: gatewayv1.GatewayClassSpec{ControllerName: translate.Controller},
	}
	for pauses := watch.Backoff(500*time.Millisecond, 5*time.Minute); ; {
		var err error
		if c.Config.Settings.Has(cluster.Ingress) {
			if err = applyDefinitions(ctx, c.Client); err == nil {
				err = c.Client.ApplyTyped(ctx, class)
			}
		} else {
			err = c.Client.Withdraw(ctx, stub(class.APIVersion, class.Kind, "", class.Name))
		}
		pause := pauses.Step()
		if err != nil && pause > time.Minute {
			slog.Warn("cannot set up the Gateway API", "error", err)
		}
		if err == nil || !watch.Wait(ctx, pause) {
			return nil
		}
	}
}

func stub(apiVersion, kind, namespace, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"namespace": namespace, "name": name}}}
}

func applyDefinitions(ctx context.Context, client *kube.Client) error {
	kinds := []string{"gatewayclasses", "gateways", "httproutes", "referencegrants"}
	present := map[string]*unstructured.Unstructured{}
	for _, kind := range kinds {
		found, err := client.Current(ctx, stub("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", kind+"."+gatewayv1.GroupName))
		if err != nil {
			return err
		}
		present[kind] = found
	}
	for _, kind := range dueDefinitions(kinds, present) {
		text, err := os.ReadFile(filepath.Join(definitionsDir, fmt.Sprintf("%s_%s.yaml", gatewayv1.GroupName, kind)))
		objects, unreadable := kube.Objects(bytes.NewReader(text))
		if err := errors.Join(err, unreadable); err != nil {
			return err
		}
		for _, object := range objects {
			delete(object.Object, "status")
			dropDescriptions(object.Object)
			if err := client.Apply(ctx, object); err != nil {
				return err
			}
		}
	}
	return nil
}

// dropDescriptions takes four fifths from a definition, of which each API server holds several copies.
func dropDescriptions(part any) {
	switch part := part.(type) {
	case map[string]any:
		// A field of that name would have a schema, and no text.
		if _, isText := part["description"].(string); isText {
			delete(part, "description")
		}
		for _, inner := range part {
			dropDescriptions(inner)
		}
	case []any:
		for _, inner := range part {
			dropDescriptions(inner)
		}
	}
}

// dueDefinitions returns those that are missing or older than ours. It returns none once the user has had a hand in any.
func dueDefinitions(kinds []string, present map[string]*unstructured.Unstructured) []string {
	if slices.ContainsFunc(kinds, func(kind string) bool { return present[kind] != nil && !kube.IsOursAlone(present[kind]) }) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(kinds), func(kind string) bool {
		if present[kind] == nil {
			return false
		}
		has, err := version.ParseSemantic(present[kind].GetAnnotations()[consts.BundleVersionAnnotation])
		return err != nil || has.AtLeast(version.MustParseSemantic(consts.BundleVersion))
	})
}
