package kube

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeinit/nodeinit/pkg/internal/watch"
)

const drainTimeout = 5 * time.Minute

// cordonAnnotation tells the cordon of a drain that was cut short from an operator's own.
const cordonAnnotation = "nodeinit.internal/cordoned"

// Cordon closes a Node to new pods, or opens it.
func (c *Client) Cordon(ctx context.Context, name string, closed bool) error {
	mark := "null"
	if closed {
		mark = `"true"`
	}
	return c.patchNode(ctx, name, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}},"spec":{"unschedulable":%t}}`, cordonAnnotation, mark, closed))
}

// Drain cordons a Node and evicts its pods within their disruption budgets. It
// reports whether the cordon is ours, also when it fails.
func (c *Client) Drain(ctx context.Context, name string) (cordoned bool, _ error) {
	node, err := c.Node(ctx, name)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	ours := !node.Spec.Unschedulable || node.Annotations[cordonAnnotation] != ""
	if err == nil && ours {
		err = c.Cordon(ctx, name, true)
	}
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	obstacle := c.evictAll(ctx, name)
	for obstacle != nil && watch.Wait(ctx, time.Second) {
		if latest := c.evictAll(ctx, name); ctx.Err() == nil {
			obstacle = latest
		}
	}
	return ours, obstacle
}

// evictAll returns what is still in the way.
func (c *Client) evictAll(ctx context.Context, node string) (obstacle error) {
	pods, err := convert[corev1.PodList](c.core("pods", "").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node}))
	if err != nil {
		return err
	}
	for _, pod := range slices.DeleteFunc(pods.Items, staysOnNode) {
		if obstacle == nil {
			obstacle = fmt.Errorf("the pod %s/%s has not stopped", pod.Namespace, pod.Name)
		}
		if pod.DeletionTimestamp != nil {
			continue
		}
		eviction := new(unstructured.Unstructured)
		eviction.SetAPIVersion("policy/v1")
		eviction.SetKind("Eviction")
		eviction.SetName(pod.Name)
		_, err := c.core("pods", pod.Namespace).Create(ctx, eviction, metav1.CreateOptions{}, "eviction")
		if err != nil && !apierrors.IsNotFound(err) {
			obstacle = fmt.Errorf("the pod %s/%s: %w", pod.Namespace, pod.Name, err)
		}
	}
	return obstacle
}

func staysOnNode(pod corev1.Pod) bool {
	owner := metav1.GetControllerOf(&pod)
	return owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node") ||
		pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
