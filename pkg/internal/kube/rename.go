package kube

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CopyNode gives a Node of another name what people have put on an old one, and then deletes that.
// The new one is closed to pods as by a drain. Without the old one, there is nothing to do.
func (c *Client) CopyNode(ctx context.Context, from, to string) error {
	old, err := convert[corev1.Node](c.nodes().Get(ctx, from, metav1.GetOptions{}))
	if err != nil {
		return ignoreNotFound(err)
	}
	node := renamedNode(old, to)
	if err := createUnlessThere(ctx, c, node); err != nil {
		return err
	}
	// Its kubelet may have been first.
	var taints []string
	for _, taint := range node.Spec.Taints {
		taints = append(taints, taint.ToString())
	}
	patch := fmt.Appendf(nil, `{"metadata":{"labels":%s,"annotations":%s},"spec":{"unschedulable":true}}`, Encode(node.Labels), Encode(node.Annotations))
	if err := cmp.Or(c.patchNode(ctx, to, patch), c.ChangeTaints(ctx, to, nil, taints)); err != nil {
		return err
	}
	return ignoreNotFound(c.DeleteNode(ctx, old))
}

func renamedNode(old corev1.Node, name string) *corev1.Node {
	node := &corev1.Node{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}, Annotations: map[string]string{}},
		Spec:       corev1.NodeSpec{Unschedulable: true},
	}
	maps.Copy(node.Labels, old.Labels)
	maps.Copy(node.Annotations, old.Annotations)
	node.Labels[corev1.LabelHostname] = name
	if !old.Spec.Unschedulable {
		node.Annotations[cordonAnnotation] = "true"
	}
	// These are about the old pod range and the old boot, and are made again.
	maps.DeleteFunc(node.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, "flannel.") })
	node.Spec.Taints = slices.DeleteFunc(slices.Clone(old.Spec.Taints), func(t corev1.Taint) bool { return strings.HasPrefix(t.Key, "node.kubernetes.io/") })
	return node
}

// RebindVolume makes a volume that is tied to a node's name follow it to another, and reports whether it was.
func RebindVolume(pv *corev1.PersistentVolume, from, to string) (changed bool) {
	rename := func(name *string) {
		if *name == from {
			*name, changed = to, true
		}
	}
	if affinity := pv.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		for _, term := range affinity.Required.NodeSelectorTerms {
			for _, wish := range slices.Concat(term.MatchExpressions, term.MatchFields) {
				for i := range wish.Values {
					if wish.Key == corev1.LabelHostname || wish.Key == metav1.ObjectNameField {
						rename(&wish.Values[i])
					}
				}
			}
		}
	}
	for key, value := range pv.Annotations {
		if strings.HasSuffix(key, "/selected-node") {
			rename(&value)
			pv.Annotations[key] = value
		}
	}
	return changed
}
