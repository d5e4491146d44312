package component

import (
	_ "embed" // For the policy.

	clientv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
)

// AuditPath is where the API server sends its audit events, on the webhooks' port.
const AuditPath = "/audit"

//go:embed audit.yaml
var auditPolicy []byte

// audit goes through the add-ons' process, which keeps one short line of each event. The API
// server's own log would take ten times the room, and keep error messages that quote a Secret.
func (c ControlPlane) audit(s *units.Spec) []string {
	sink := kube.Encode(clientv1.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: "audit",
		Clusters: []clientv1.NamedCluster{{Name: "audit", Cluster: clientv1.Cluster{
			Server: kube.ServerURL("127.0.0.1", cluster.WebhookPort) + AuditPath, CertificateAuthorityData: c.Secrets.KubeletCAs(),
		}}},
		AuthInfos: []clientv1.NamedAuthInfo{{Name: "audit", AuthInfo: frontProxyLogin(s)}},
		Contexts:  []clientv1.NamedContext{{Name: "audit", Context: clientv1.Context{Cluster: "audit", AuthInfo: "audit"}}},
	})
	return []string{
		"--audit-policy-file=" + s.Add("audit-policy.yaml", auditPolicy),
		"--audit-webhook-config-file=" + s.Add("audit-webhook", sink),
		"--audit-webhook-batch-max-wait=1s", "--audit-webhook-initial-backoff=1s",
	}
}
