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

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
)

// cordonAnnotation tells the cordon of a drain that was cut short from an operator's own.
const cordonAnnotation = "nodeinit.internal/cordoned"

// VacatedLabel takes the DNS server off a node that is about to reboot. Left
// there, it would be sent queries until Kubernetes noticed that it is gone.
const VacatedLabel = "nodeinit.internal/vacated"

const dnsPods = "k8s-app=kube-dns,nodeinit.internal/platform-affinity"

// cordon closes a Node to new pods, or opens it.
func (c *Client) cordon(ctx context.Context, name string, closed bool) error {
	mark := "null"
	if closed {
		mark = `"true"`
	}
	return c.patchNode(ctx, name, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}},"spec":{"unschedulable":%t}}`, cordonAnnotation, mark, closed))
}

// Dismiss deletes a foreign Node, if there is one. A silent one is not drained, since its pods would never finish stopping.
func (c *Client) Dismiss(ctx context.Context, name string, drain bool) error {
	node, err := c.Node(ctx, name)
	if err != nil {
		return ignoreNotFound(err)
	}
	if ready := ReadyCondition(node).Status; drain && (ready == corev1.ConditionTrue || ready == corev1.ConditionFalse) {
		began := time.Now()
		for obstacle := c.DrainForRemoval(ctx, name); obstacle != nil; obstacle = c.DrainForRemoval(ctx, name) {
			if time.Since(began) > nodeop.DrainTimeout || !watch.Wait(ctx, time.Second) {
				obstacle = errors.Join(obstacle, c.Uncordon(context.WithoutCancel(ctx), name))
				return fmt.Errorf("%s stays, because it could not be drained (--no-drain skips that): %w", name, obstacle)
			}
		}
	}
	return ignoreNotFound(c.nodes().Delete(ctx, name, metav1.DeleteOptions{}))
}

// close cordons a Node, unless the operator has.
func (c *Client) close(ctx context.Context, name string) error {
	node, err := convert[corev1.Node](c.nodes().Get(ctx, name, metav1.GetOptions{}))
	if err != nil || node.Spec.Unschedulable {
		return err
	}
	return c.cordon(ctx, name, true)
}

// DrainForRemoval is one pass of a drain, within disruption budgets, and returns what is still in the way.
func (c *Client) DrainForRemoval(ctx context.Context, name string) (obstacle error) {
	if err := c.close(ctx, name); err != nil {
		return ignoreNotFound(err)
	}
	return c.evictAll(ctx, name, staysOnNode)
}

// DrainForReboot is DrainForRemoval, but a pod that nothing would replace stays, and
// starts again. With withDNS, the node's DNS server goes last.
func (c *Client) DrainForReboot(ctx context.Context, name string, withDNS bool) (obstacle error) {
	if err := c.close(ctx, name); err != nil {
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

// IsDrained reports whether a Node bears the marks of one of our drains.
func IsDrained(node corev1.Node) bool {
	_, vacated := node.Labels[VacatedLabel]
	return vacated || node.Annotations[cordonAnnotation] != ""
}

// Uncordon undoes a drain. The operator's own cordon stays.
func (c *Client) Uncordon(ctx context.Context, name string) error {
	node, err := convert[corev1.Node](c.nodes().Get(ctx, name, metav1.GetOptions{}))
	if err == nil {
		err = c.SetNodeLabels(ctx, name, map[string]*string{VacatedLabel: nil})
	}
	if err == nil && node.Annotations[cordonAnnotation] != "" {
		err = c.cordon(ctx, name, false)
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
