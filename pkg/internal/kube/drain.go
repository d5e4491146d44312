package kube

import (
	"context"
	"errors"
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

// VacatedLabel takes the DNS server off a node that is about to reboot. Left
// there, it would be sent queries until Kubernetes noticed that it is gone.
const VacatedLabel = "nodeinit.internal/vacated"

const dnsPods = "k8s-app=kube-dns,nodeinit.internal/platform-affinity"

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
	ours, err := c.close(ctx, name)
	if err != nil {
		return false, ignoreNotFound(err)
	}
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	obstacle := c.evictAll(ctx, name, staysOnNode)
	for obstacle != nil && watch.Wait(ctx, time.Second) {
		if latest := c.evictAll(ctx, name, staysOnNode); ctx.Err() == nil {
			obstacle = latest
		}
	}
	return ours, obstacle
}

// Dismiss deletes a Node, if there is one. A silent one is not drained, since its pods would never finish stopping.
func (c *Client) Dismiss(ctx context.Context, name string, drain bool) error {
	node, err := c.Node(ctx, name)
	if err != nil {
		return ignoreNotFound(err)
	}
	if drain && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionUnknown
	}) {
		if cordoned, err := c.Drain(ctx, name); err != nil {
			if cordoned {
				err = errors.Join(err, c.Cordon(context.WithoutCancel(ctx), name, false))
			}
			return fmt.Errorf("%s stays, because it could not be drained (--force skips that): %w", name, err)
		}
	}
	return ignoreNotFound(c.nodes().Delete(ctx, name, metav1.DeleteOptions{}))
}

// close cordons a Node, unless the operator has.
func (c *Client) close(ctx context.Context, name string) (ours bool, _ error) {
	node, err := convert[corev1.Node](c.nodes().Get(ctx, name, metav1.GetOptions{}))
	if err != nil || node.Spec.Unschedulable {
		return node.Annotations[cordonAnnotation] != "", err
	}
	return true, c.Cordon(ctx, name, true)
}

// Vacate is one pass of a drain before a reboot, and returns what is still in the way. A pod
// that nothing would replace stays, and starts again. With withDNS, the node's DNS server goes last.
func (c *Client) Vacate(ctx context.Context, name string, withDNS bool) (obstacle error) {
	if _, err := c.close(ctx, name); err != nil {
		return ignoreNotFound(err)
	}
	obstacle = c.evictAll(ctx, name, func(pod corev1.Pod) bool { return staysOnNode(pod) || metav1.GetControllerOf(&pod) == nil })
	if obstacle != nil || !withDNS {
		return obstacle
	}
	if err := c.SetNodeLabels(ctx, name, map[string]*string{VacatedLabel: new("")}); err != nil {
		return err
	}
	servers, err := c.podsOn(ctx, name, metav1.NamespaceSystem, dnsPods)
	if len(servers.Items) > 0 {
		return errors.New("its DNS server has not stopped")
	}
	return err
}

// Reopen undoes Vacate.
func (c *Client) Reopen(ctx context.Context, name string) error {
	node, err := convert[corev1.Node](c.nodes().Get(ctx, name, metav1.GetOptions{}))
	if err == nil {
		err = c.SetNodeLabels(ctx, name, map[string]*string{VacatedLabel: nil})
	}
	if err == nil && node.Annotations[cordonAnnotation] != "" {
		err = c.Cordon(ctx, name, false)
	}
	return ignoreNotFound(err)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (c *Client) podsOn(ctx context.Context, node, namespace, selector string) (corev1.PodList, error) {
	return convert[corev1.PodList](c.core("pods", namespace).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node, LabelSelector: selector}))
}

// evictAll returns what is still in the way.
func (c *Client) evictAll(ctx context.Context, node string, stays func(corev1.Pod) bool) (obstacle error) {
	pods, err := c.podsOn(ctx, node, "", "")
	if err != nil {
		return err
	}
	for _, pod := range slices.DeleteFunc(pods.Items, stays) {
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
