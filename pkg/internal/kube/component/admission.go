package component

import (
	"fmt"
	"os"
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
	clientv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	podsecurityv1 "k8s.io/pod-security-admission/admission/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
)

// WebhookCaller is who the API server is to our webhook.
const WebhookCaller = frontProxyUser

const admissionFlag = "--admission-control-config-file="

// admission returns the flag that configures the API server's admission plugins. The server takes
// one such file, so where extraArgs names one, its plugins go before ours, and the first of a name counts.
func (c ControlPlane) admission(s *units.Spec) string {
	ours := []apiserverv1.AdmissionPluginConfiguration{
		webhookLogin(s), podSecurity(),
	}
	var theirs []apiserverv1.AdmissionPluginConfiguration
	for _, arg := range c.ExtraArgs[config.Component(APIServerUnit)] {
		if file, is := strings.CutPrefix(arg, admissionFlag); is {
			if theirs = readPlugins(file); theirs == nil {
				return arg // The API server says what is wrong with it.
			}
		}
	}
	return admissionFlag + s.Add("admission.json", kube.Encode(apiserverv1.AdmissionConfiguration{
		TypeMeta: metav1.TypeMeta{APIVersion: apiserverv1.SchemeGroupVersion.String(), Kind: "AdmissionConfiguration"},
		Plugins:  append(theirs, ours...),
	}))
}

// readPlugins returns nil if it cannot.
func readPlugins(file string) []apiserverv1.AdmissionPluginConfiguration {
	config := apiserverv1.AdmissionConfiguration{Plugins: []apiserverv1.AdmissionPluginConfiguration{}}
	if text, err := os.ReadFile(file); err != nil || yaml.UnmarshalStrict(text, &config) != nil {
		return nil
	}
	for i, plugin := range config.Plugins {
		if plugin.Path != "" && !path.IsAbs(plugin.Path) {
			config.Plugins[i].Path = path.Join(path.Dir(file), plugin.Path)
		}
	}
	return config.Plugins
}

// webhookLogin has the API server show its front proxy's certificate to our webhook, and to no other.
func webhookLogin(s *units.Spec) apiserverv1.AdmissionPluginConfiguration {
	logins := s.Add("webhook-logins", kube.Encode(clientv1.Config{APIVersion: "v1", Kind: "Config", AuthInfos: []clientv1.NamedAuthInfo{{
		Name:     fmt.Sprintf("127.0.0.1:%d", cluster.WebhookPort),
		AuthInfo: frontProxyLogin(s),
	}}}))
	config := fmt.Appendf(nil, `{"apiVersion":"apiserver.config.k8s.io/v1","kind":"WebhookAdmissionConfiguration","kubeConfigFile":%q}`, logins)
	return apiserverv1.AdmissionPluginConfiguration{Name: "MutatingAdmissionWebhook", Configuration: &runtime.Unknown{Raw: config}}
}

func frontProxyLogin(s *units.Spec) clientv1.AuthInfo {
	return clientv1.AuthInfo{ClientCertificate: s.Name.Path("front-proxy.crt"), ClientKey: s.Name.Path("front-proxy.key")}
}

// podSecurity holds for namespaces without labels of their own. Above baseline, a pod can read the cluster's token from its host.
func podSecurity() apiserverv1.AdmissionPluginConfiguration {
	return apiserverv1.AdmissionPluginConfiguration{Name: "PodSecurity", Configuration: &runtime.Unknown{Raw: kube.Encode(podsecurityv1.PodSecurityConfiguration{
		TypeMeta: metav1.TypeMeta{APIVersion: podsecurityv1.SchemeGroupVersion.String(), Kind: "PodSecurityConfiguration"},
		// Without the warning, a Deployment would be taken in silence and never get a pod.
		Defaults:   podsecurityv1.PodSecurityDefaults{Enforce: "baseline", Warn: "baseline"},
		Exemptions: podsecurityv1.PodSecurityExemptions{Namespaces: []string{metav1.NamespaceSystem}},
	})}}
}
