package kube

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Ref names an object of any kind.
type Ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

// RefOf returns an object's name, as its manifest has it.
func RefOf(object *unstructured.Unstructured) Ref {
	return Ref{object.GetAPIVersion(), object.GetKind(), object.GetNamespace(), object.GetName()}
}

func (r Ref) String() string { return r.Kind + " " + strings.TrimPrefix(r.Namespace+"/"+r.Name, "/") }

// Group is empty for the core group.
func (r Ref) Group() string { return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).Group }

// Same is also true if only one of them spells out the default namespace, or the two are in different versions.
func (r Ref) Same(other Ref) bool {
	return r.Group() == other.Group() && r.Kind == other.Kind && r.Name == other.Name &&
		cmp.Or(r.Namespace, metav1.NamespaceDefault) == cmp.Or(other.Namespace, metav1.NamespaceDefault)
}

// MayHoldData is true of what takes volumes along when it is deleted. A custom resource may, by its operator, and a StatefulSet by its policy.
func (r Ref) MayHoldData() bool {
	builtIn := !strings.Contains(r.Group(), ".") || strings.HasSuffix(r.Group(), ".k8s.io") && r.Group() != "snapshot.storage.k8s.io"
	return !builtIn || slices.Contains([]string{"Namespace", "PersistentVolume", "PersistentVolumeClaim", "StatefulSet", "CustomResourceDefinition"}, r.Kind)
}
