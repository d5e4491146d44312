package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"text/template"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
)

// Manifests fills values into YAML templates, and returns their objects in order.
func Manifests[Values any](values Values, templates ...string) ([]*unstructured.Unstructured, error) {
	var text bytes.Buffer
	parsed, err := template.New("").Parse(strings.Join(templates, "---\n"))
	if err == nil {
		err = parsed.Execute(&text, values)
	}
	if err != nil {
		return nil, err
	}
	return Objects(&text)
}

// Objects reads YAML documents, and opens the lists among them. It goes on past
// a bad one. Its errors repeat no values, which may be secret.
func Objects(text io.Reader) (objects []*unstructured.Unstructured, failure error) {
	for n, decoder := 1, yaml.NewYAMLToJSONDecoder(text); ; n++ {
		var document json.RawMessage
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, failure
		} else if err != nil {
			failure = cmp.Or(failure, fmt.Errorf("its document %d is not valid YAML%s", n, lineOfError.FindString(err.Error())))
		}
		if len(document) == 0 || string(document) == "null" {
			continue
		}
		decoded, _, err := unstructured.UnstructuredJSONScheme.Decode(document, nil, nil)
		var found []*unstructured.Unstructured
		switch decoded := decoded.(type) {
		case *unstructured.Unstructured:
			found = append(found, decoded)
		case *unstructured.UnstructuredList:
			for _, item := range decoded.Items {
				found = append(found, &item)
			}
		}
		if err != nil || slices.ContainsFunc(found, isNameless) {
			failure = cmp.Or(failure, fmt.Errorf("its document %d lacks apiVersion, kind or metadata.name", n))
			continue
		}
		objects = append(objects, found...)
	}
}

var lineOfError = regexp.MustCompile(`: line \d+`)

func isNameless(object *unstructured.Unstructured) bool {
	return object.GetAPIVersion() == "" || object.GetKind() == "" || object.GetName() == ""
}

const seedManager = fieldManager + "-seed"

var errNoKind = errors.New("the API has no kind")

// resourceOf returns where an object of any kind that the API serves is, and its namespace if it has one.
func (c *Client) resourceOf(ctx context.Context, ref Ref) (_ dynamic.ResourceInterface, namespace string, _ error) {
	kind, root := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind), "/apis"
	if kind.Group == "" {
		root = "/api"
	}
	var served metav1.APIResourceList
	listing, err := c.raw.Get().AbsPath(root, ref.APIVersion).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(listing, &served)
	}
	if ignoreNotFound(err) != nil {
		return nil, "", err
	}
	i := slices.IndexFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Kind == kind.Kind && !strings.Contains(r.Name, "/") })
	if i < 0 {
		return nil, "", fmt.Errorf("%w %s in %s", errNoKind, kind.Kind, ref.APIVersion)
	}
	if served.APIResources[i].Namespaced {
		namespace = cmp.Or(ref.Namespace, metav1.NamespaceDefault)
	}
	return c.api.Resource(kind.GroupVersion().WithResource(served.APIResources[i].Name)).Namespace(namespace), namespace, nil
}

// MadeByOthers reports whether an object exists that ApplyAny has had no hand in.
func (c *Client) MadeByOthers(ctx context.Context, ref Ref) (bool, error) {
	resource, _, err := c.resourceOf(ctx, ref)
	if err != nil {
		return false, err
	}
	found, err := resource.Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return false, ignoreNotFound(err)
	}
	return !slices.ContainsFunc(found.GetManagedFields(), func(m metav1.ManagedFieldsEntry) bool { return m.Manager == seedManager }), nil
}

// DeleteAny deletes an object that ApplyAny has made. One that the system's own manager has a hand in was there before, and stays.
func (c *Client) DeleteAny(ctx context.Context, ref Ref) error {
	resource, _, err := c.resourceOf(ctx, ref)
	if errors.Is(err, errNoKind) {
		return nil
	} else if err != nil {
		return err
	}
	found, err := resource.Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil || WasApplied(found) {
		return ignoreNotFound(err)
	}
	return ignoreNotFound(resource.Delete(ctx, ref.Name, metav1.DeleteOptions{
		Preconditions: metav1.NewUIDPreconditions(string(found.GetUID())), PropagationPolicy: new(metav1.DeletePropagationBackground),
	}))
}

// ApplyAny is Apply for any kind that the API serves. It has a manager of its own, so that it takes no field from the system's objects.
func (c *Client) ApplyAny(ctx context.Context, object *unstructured.Unstructured) error {
	resource, namespace, err := c.resourceOf(ctx, RefOf(object))
	if err != nil {
		return err
	}
	var warning string
	_, err = resource.Apply(context.WithValue(ctx, securityWarnings{}, &warning), object.GetName(), object, metav1.ApplyOptions{FieldManager: seedManager, Force: true})
	if err != nil && object.GetKind() == "Secret" && !apierrors.IsNotFound(err) {
		// The API quotes a value that it does not like.
		return errors.New("the API does not take it; `kubectl apply --server-side` says why")
	}
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), ", got ")
		return errors.New(cause)
	}
	return c.checkPodsAllowed(ctx, namespace, warning)
}
