package kube

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ChangeTaints takes some off a Node and puts others on, each as key=value:Effect. One that is put on replaces any of its key and effect.
func (c *Client) ChangeTaints(ctx context.Context, name string, remove, add []string) error {
	node, err := convert[corev1.Node](c.nodes().Get(ctx, name, metav1.GetOptions{}))
	if err != nil {
		return err
	}
	taints := changedTaints(node.Spec.Taints, remove, add)
	if reflect.DeepEqual(taints, node.Spec.Taints) {
		return nil
	}
	return c.patchNode(ctx, name, fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"taints":%s}}`, node.ResourceVersion, Encode(taints)))
}

func changedTaints(present []corev1.Taint, remove, add []string) []corev1.Taint {
	taints := slices.DeleteFunc(slices.Clone(present), func(t corev1.Taint) bool { return slices.Contains(remove, t.ToString()) })
	for _, text := range add {
		pair, effect, _ := strings.Cut(text, ":")
		key, value, _ := strings.Cut(pair, "=")
		taint := corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
		if i := slices.IndexFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }); i >= 0 {
			taints[i].Value = value
		} else {
			taints = append(taints, taint)
		}
	}
	return taints
}
