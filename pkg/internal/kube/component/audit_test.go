package component

import (
	"testing"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"sigs.k8s.io/yaml"
)

func TestNoObjectsContentLeavesTheAPIServer(t *testing.T) {
	var policy auditv1.Policy
	if err := yaml.UnmarshalStrict(auditPolicy, &policy); err != nil || len(policy.Rules) == 0 {
		t.Fatalf("got %d rules, %v", len(policy.Rules), err)
	}
	for _, rule := range policy.Rules {
		if rule.Level != auditv1.LevelNone && rule.Level != auditv1.LevelMetadata {
			t.Errorf("this rule keeps more than metadata: %+v", rule)
		}
	}
}
