package component

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
)

func TestAProviderNamesNobodyOfOurs(t *testing.T) {
	spec := units.Spec{Name: APIServerUnit}
	if flags := (ControlPlane{}).authentication(&spec); len(flags)+len(spec.Files) > 0 {
		t.Fatalf("with no provider: %q", flags)
	}
	provider := config.OIDC{Issuer: "https://id.example.net/", ClientID: "k", UsernameClaim: "email", GroupsClaim: "roles", CA: "its CA"}
	flags := ControlPlane{OIDC: provider}.authentication(&spec)
	var got apiserverv1.AuthenticationConfiguration
	if err := json.Unmarshal(spec.Files[0].Content, &got); err != nil || len(got.JWT) != 1 {
		t.Fatalf("got %+v, %v", got, err)
	}
	if want := "--authentication-config=" + spec.Name.Path(spec.Files[0].Name); !slices.Equal(flags, []string{want}) {
		t.Errorf("the flags are %q", flags)
	}
	issuer, user, groups := got.JWT[0].Issuer, got.JWT[0].ClaimMappings.Username, got.JWT[0].ClaimMappings.Groups
	if issuer.URL != provider.Issuer || strings.Join(issuer.Audiences, " ") != "k" || issuer.CertificateAuthority != provider.CA {
		t.Errorf("the issuer is %+v", issuer)
	}
	if *user.Prefix+user.Claim != "oidc:email" || *groups.Prefix+groups.Claim != "oidc:roles" {
		t.Errorf("the file is %s", spec.Files[0].Content)
	}
}
