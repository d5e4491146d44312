package kube

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
)

// Mirror follows the objects of one resource, and keeps of each only what is needed.
type Mirror[Object, Kept any] struct {
	Client                       *Client
	Resource                     schema.GroupVersionResource
	FieldSelector, LabelSelector string
	Keep                         func(Object) Kept
	// Optional has a resource that the API does not serve count as empty.
	Optional bool
	// Into gets them all, in the order of their names. It is nil until they have been listed.
	Into *watch.Value[[]Kept]
}

// Run follows until ctx ends.
func (m *Mirror[Object, Kept]) Run(ctx context.Context) error {
	resource := m.Client.watches.Resource(m.Resource)
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector, options.LabelSelector = m.FieldSelector, m.LabelSelector
			list, err := resource.List(ctx, options)
			if m.Optional && apierrors.IsNotFound(err) {
				m.Into.Set([]Kept{})
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
			options.FieldSelector, options.LabelSelector = m.FieldSelector, m.LabelSelector
			return resource.Watch(ctx, options)
		},
	}
	store := &mirrorStore[Object, Kept]{mirror: m, kept: map[string]Kept{}}
	cache.NewNamedReflector(m.Resource.Resource, source, &unstructured.Unstructured{}, store, 0).RunWithContext(ctx)
	return nil
}

// mirrorStore is the reflector's store, whose methods must take any.
type mirrorStore[Object, Kept any] struct {
	mirror *Mirror[Object, Kept]
	kept   map[string]Kept
}

func (s *mirrorStore[Object, Kept]) put(object any) error {
	found := object.(*unstructured.Unstructured)
	typed, err := convert[Object](found, nil)
	s.kept[cache.MetaObjectToName(found).String()] = s.mirror.Keep(typed)
	return err
}

func (s *mirrorStore[Object, Kept]) publish() {
	all := make([]Kept, 0, len(s.kept))
	for _, key := range slices.Sorted(maps.Keys(s.kept)) {
		all = append(all, s.kept[key])
	}
	s.mirror.Into.Set(all)
}

func (s *mirrorStore[Object, Kept]) Add(object any) error {
	defer s.publish()
	return s.put(object)
}

func (s *mirrorStore[Object, Kept]) Update(object any) error { return s.Add(object) }

func (s *mirrorStore[Object, Kept]) Delete(object any) error {
	delete(s.kept, cache.MetaObjectToName(object.(*unstructured.Unstructured)).String())
	s.publish()
	return nil
}

func (s *mirrorStore[Object, Kept]) Replace(objects []any, _ string) error {
	defer s.publish()
	clear(s.kept)
	for _, object := range objects {
		if err := s.put(object); err != nil {
			return err
		}
	}
	return nil
}

func (s *mirrorStore[Object, Kept]) Resync() error { return nil }
