package component

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
)

// authentication returns no flag without a provider, since the API server refuses it beside the --oidc flags of extraArgs.
func (c ControlPlane) authentication(s *units.Spec) []string {
	if c.OIDC.Issuer == "" {
		return nil
	}
	// The prefix keeps a provider from naming one of Kubernetes' own users or groups, or one of our people.
	prefixed := func(claim string) apiserverv1.PrefixedClaimOrExpression {
		return apiserverv1.PrefixedClaimOrExpression{Claim: claim, Prefix: new("oidc:")}
	}
	return []string{"--authentication-config=" + s.Add("authentication.json", kube.Encode(apiserverv1.AuthenticationConfiguration{
		TypeMeta: metav1.TypeMeta{APIVersion: apiserverv1.SchemeGroupVersion.String(), Kind: "AuthenticationConfiguration"},
		JWT: []apiserverv1.JWTAuthenticator{{
			Issuer:        apiserverv1.Issuer{URL: c.OIDC.Issuer, Audiences: []string{c.OIDC.ClientID}, CertificateAuthority: c.OIDC.CA},
			ClaimMappings: apiserverv1.ClaimMappings{Username: prefixed(c.OIDC.UsernameClaim), Groups: prefixed(c.OIDC.GroupsClaim)},
		}},
	}))}
}
