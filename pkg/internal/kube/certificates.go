package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"log/slog"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// SigningRequests is the resource in which kubelets ask for certificates.
var SigningRequests = certificatesv1.SchemeGroupVersion.WithResource("certificatesigningrequests")

// AnswerSigningRequest fails if the request has changed, or been replaced, since it was read.
func (c *Client) AnswerSigningRequest(ctx context.Context, request certificatesv1.CertificateSigningRequest, verdict certificatesv1.CertificateSigningRequestCondition) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"conditions":[%s]}}`, request.ResourceVersion, Encode(verdict))
	_, err := c.api.Resource(SigningRequests).Patch(ctx, request.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}, "approval")
	return err
}

// RevokeToken deletes a bootstrap token, if it has not expired.
func (c *Client) RevokeToken(ctx context.Context, id string) error {
	return ignoreNotFound(c.core("secrets", metav1.NamespaceSystem).Delete(ctx, "bootstrap-token-"+id, metav1.DeleteOptions{}))
}

func (c *Client) secretsOfType(ctx context.Context, kind corev1.SecretType) ([]corev1.Secret, error) {
	secrets, err := convert[corev1.SecretList](c.core("secrets", "").List(ctx, metav1.ListOptions{FieldSelector: "type=" + string(kind)}))
	return secrets.Items, err
}

// RevokeAllTokens deletes every bootstrap token.
func (c *Client) RevokeAllTokens(ctx context.Context) error {
	return c.core("secrets", metav1.NamespaceSystem).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeBootstrapToken)})
}

// RenewAccountTokens takes the service accounts' tokens that another key has signed out of their Secrets. Kubernetes puts new ones in.
func (c *Client) RenewAccountTokens(ctx context.Context, keyID string) error {
	secrets, err := c.secretsOfType(ctx, corev1.SecretTypeServiceAccountToken)
	for _, secret := range secrets {
		encoded, _, _ := strings.Cut(string(secret.Data[corev1.ServiceAccountTokenKey]), ".")
		header, _ := base64.RawURLEncoding.DecodeString(encoded) // What is unreadable is replaced too.
		if encoded == "" || bytes.Contains(header, Encode(keyID)) {
			continue
		}
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"data":{%q:null}}`, secret.ResourceVersion, corev1.ServiceAccountTokenKey)
		_, failure := c.core("secrets", secret.Namespace).Patch(ctx, secret.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		if apierrors.IsInvalid(failure) || apierrors.IsForbidden(failure) || apierrors.IsBadRequest(failure) {
			slog.Warn("a Secret may not be changed, and keeps a token that no longer counts", "namespace", secret.Namespace, "name", secret.Name)
		} else {
			err = cmp.Or(err, ignoreNotFound(failure))
		}
	}
	return err
}

// PublishOnly sets the CAs by which aggregated APIs know their callers. The API servers add theirs there, and never take one away.
func (c *Client) PublishOnly(ctx context.Context, clientCA, frontProxyCA []byte) error {
	return c.SetSystemNotes(ctx, "extension-apiserver-authentication", map[string]*string{
		"client-ca-file": new(string(clientCA)), "requestheader-client-ca-file": new(string(frontProxyCA)),
	})
}
