package kube

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	requestTimeout = 15 * time.Second
	fieldManager   = "nodeinit"
)

// Client is the little of the Kubernetes API that nodeinit uses. It is dynamic
// because the typed clients would put every API group into the daemon's memory.
type Client struct {
	api *dynamic.DynamicClient
	// watches has no timeout.
	watches *dynamic.DynamicClient
	raw     *rest.RESTClient
}

// NewClient returns a client for a kubeconfig.
func NewClient(kubeconfig []byte) (*Client, error) {
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS, config.UserAgent, config.WarningHandlerWithContext = -1, fieldManager, securityWarnings{}
	watches, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	config.Timeout = requestTimeout
	api, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	raw, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	return &Client{api: api, watches: watches, raw: raw}, err
}

// convert gives an answer its type.
func convert[T any](found runtime.Unstructured, err error) (typed T, _ error) {
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(found.UnstructuredContent(), &typed)
	}
	return typed, err
}

// core returns a resource of the core group. The empty namespace is all of them, or none.
func (c *Client) core(resource, namespace string) dynamic.ResourceInterface {
	return c.api.Resource(corev1.SchemeGroupVersion.WithResource(resource)).Namespace(namespace)
}

func (c *Client) nodes() dynamic.ResourceInterface { return c.core("nodes", "") }

// fromCache lets the API server answer without asking etcd.
const fromCache = "0"

// Node returns one Node.
func (c *Client) Node(ctx context.Context, name string) (corev1.Node, error) {
	found, err := c.nodes().Get(ctx, name, metav1.GetOptions{ResourceVersion: fromCache})
	if apierrors.IsNotFound(err) {
		found, err = c.nodes().Get(ctx, name, metav1.GetOptions{}) // The cache may lag.
	}
	return convert[corev1.Node](found, err)
}

// Nodes returns all of them, as they are now.
func (c *Client) Nodes(ctx context.Context) ([]corev1.Node, error) {
	nodes, err := convert[corev1.NodeList](c.nodes().List(ctx, metav1.ListOptions{}))
	return nodes.Items, err
}

// OurNodes returns the Nodes that run our image.
func (c *Client) OurNodes(ctx context.Context) ([]corev1.Node, error) {
	nodes, err := convert[corev1.NodeList](c.nodes().List(ctx, metav1.ListOptions{LabelSelector: IDLabel, ResourceVersion: fromCache}))
	return nodes.Items, err
}

// SetNodeLabels sets some labels of a Node. A nil value removes its label.
func (c *Client) SetNodeLabels(ctx context.Context, name string, labels map[string]*string) error {
	return c.patchNode(ctx, name, fmt.Appendf(nil, `{"metadata":{"labels":%s}}`, Encode(labels)))
}

// AnnotateNode sets one annotation of a Node.
func (c *Client) AnnotateNode(ctx context.Context, name, key, value string) error {
	return c.patchNode(ctx, name, fmt.Appendf(nil, `{"metadata":{"annotations":{%s:%s}}}`, Encode(key), Encode(value)))
}

func (c *Client) patchNode(ctx context.Context, name string, patch []byte) error {
	_, err := c.nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	return err
}

// DeleteNode deletes the Node as it was seen, and not a successor under its name.
func (c *Client) DeleteNode(ctx context.Context, node corev1.Node) error {
	return c.nodes().Delete(ctx, node.Name, *metav1.NewRVDeletionPrecondition(node.ResourceVersion))
}

// Apply makes an object of a built-in kind exist as given, by server-side apply.
func (c *Client) Apply(ctx context.Context, object *unstructured.Unstructured) error {
	_, err := c.builtIn(object).Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	if err != nil {
		return fmt.Errorf("apply %s %s: %w", strings.ToLower(object.GetKind()), object.GetName(), err)
	}
	return nil
}

// Withdraw deletes what Apply has made, unless somebody else has had a hand in it.
func (c *Client) Withdraw(ctx context.Context, object *unstructured.Unstructured) error {
	found, err := c.builtIn(object).Get(ctx, object.GetName(), metav1.GetOptions{})
	if err != nil {
		return ignoreNotFound(err)
	}
	if !IsOursAlone(found) {
		return nil
	}
	return ignoreNotFound(c.builtIn(object).Delete(ctx, object.GetName(), *metav1.NewRVDeletionPrecondition(found.GetResourceVersion())))
}

// IsOursAlone reports whether nobody else has written to an object, but for its status.
func IsOursAlone(object *unstructured.Unstructured) bool {
	managers := slices.DeleteFunc(object.GetManagedFields(), func(m metav1.ManagedFieldsEntry) bool { return m.Subresource != "" })
	return len(managers) > 0 && !slices.ContainsFunc(managers, func(m metav1.ManagedFieldsEntry) bool { return m.Manager != fieldManager })
}

func (c *Client) builtIn(object *unstructured.Unstructured) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return c.api.Resource(resource).Namespace(object.GetNamespace())
}

// Session keeps one client, and its connection, for as long as the access stays the same.
type Session struct {
	access Access
	client *Client
}

// Client returns a client for an access.
func (s *Session) Client(access Access) (*Client, error) {
	if s.client == nil || !reflect.DeepEqual(access, s.access) {
		client, err := NewClient(access.Kubeconfig("local"))
		if err != nil {
			return nil, err
		}
		s.access, s.client = access, client
	}
	return s.client, nil
}
