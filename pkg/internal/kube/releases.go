package kube

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// metadataOf lists objects without their content, which for a Helm release is up to a MiB in each revision.
func (c *Client) metadataOf(ctx context.Context, path, selector string) ([]metav1.PartialObjectMetadata, error) {
	var list metav1.PartialObjectMetadataList
	text, err := c.raw.Get().AbsPath(path).Param("labelSelector", selector).
		SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(text, &list)
	}
	return list.Items, err
}

// ReleaseRecords returns the Secrets in which Helm keeps the revisions of a release, without their data.
func (c *Client) ReleaseRecords(ctx context.Context, namespace, release string) ([]metav1.PartialObjectMetadata, error) {
	return c.metadataOf(ctx, "/api/v1/namespaces/"+namespace+"/secrets", "owner=helm,name="+release)
}

// ReleaseRecord returns the data of one of them.
func (c *Client) ReleaseRecord(ctx context.Context, record metav1.ObjectMeta) ([]byte, error) {
	secret, err := convert[corev1.Secret](c.core("secrets", record.Namespace).Get(ctx, record.Name, metav1.GetOptions{}))
	return secret.Data["release"], err
}

// SetReleaseRecord gives one other data and another status, unless it has changed since it was listed.
func (c *Client) SetReleaseRecord(ctx context.Context, record metav1.ObjectMeta, status string, data []byte) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%s,"labels":{"status":%s}},"data":{"release":%s}}`, Encode(record.ResourceVersion), Encode(status), Encode(data))
	_, err := c.core("secrets", record.Namespace).Patch(ctx, record.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	return err
}

// DeleteReleaseRecord deletes one, unless it has changed since it was listed. The release's objects stay.
func (c *Client) DeleteReleaseRecord(ctx context.Context, record metav1.ObjectMeta) error {
	return ignoreNotFound(c.core("secrets", record.Namespace).Delete(ctx, record.Name, *metav1.NewRVDeletionPrecondition(record.ResourceVersion)))
}

// KeepReleaseData marks what holds a release's data, so that an upgrade which no longer has it leaves it.
// `helm uninstall` goes by the chart's own marks, and still deletes it.
func (c *Client) KeepReleaseData(ctx context.Context, namespace, release string) error {
	const policy = "helm.sh/resource-policy"
	for _, kind := range []struct{ root, resource string }{
		{"/api/v1", "persistentvolumeclaims"}, {"/api/v1", "persistentvolumes"}, {"/api/v1", "namespaces"}, {"/apis/apiextensions.k8s.io/v1", "customresourcedefinitions"},
	} {
		objects, err := c.metadataOf(ctx, kind.root+"/"+kind.resource, "app.kubernetes.io/managed-by=Helm")
		if err != nil {
			return fmt.Errorf("list %s: %w", kind.resource, err)
		}
		for _, o := range objects {
			if notes := o.Annotations; notes["meta.helm.sh/release-name"] != release || notes["meta.helm.sh/release-namespace"] != namespace || notes[policy] == "keep" {
				continue
			}
			err := c.raw.Patch(types.MergePatchType).AbsPath(kind.root).NamespaceIfScoped(o.Namespace, o.Namespace != "").Resource(kind.resource).Name(o.Name).
				Param("fieldManager", fieldManager).Body(fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"keep"}}}`, policy)).Do(ctx).Error()
			if ignoreNotFound(err) != nil {
				return fmt.Errorf("keep %s %s: %w", kind.resource, o.Name, err)
			}
		}
	}
	return nil
}
