//go:build e2e && linux

package scenarios

import (
	"cmp"
	"errors"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/rotation"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// holdTheSweep keeps the last step from ending, which otherwise takes too short a time to cut the power in it.
const holdTheSweep = `
apiVersion: v1
kind: Secret
type: bootstrap.kubernetes.io/token
metadata: {name: bootstrap-token-abcdef, namespace: kube-system}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: hold}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [secrets]}]}
  validations: [{expression: "oldObject.metadata.name != 'bootstrap-token-abcdef'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: hold}
spec: {policyName: hold, validationActions: [Deny]}
`

func waitForStep(c *labtest.Cluster, step rotation.Step) api.Status {
	return c.WaitStatus("the rotation is at "+string(step), func(s api.Status) error {
		if s.Rotation == nil {
			return errors.New("there is none")
		}
		return labtest.Same(s.Rotation.Step, string(step))
	})
}

func TestARotationOutlastsItsCommandItsLeaderAndThePower(t *testing.T) {
	c := labtest.Up(t, "3", labtest.Set("replaceAfter=1h"))
	c.Timeout = 5 * time.Minute
	putSecret(c, "before")
	c.Apply(holdTheSweep)
	old := everyCredential(c, "n1")
	log := c.Background(append([]string{"sh", "-c", `echo $$; exec "$@"`, "sh"}, c.RotateCommand()...)...)
	names := []string{"before"}
	cutPower := func(step rotation.Step) {
		t.Logf("a power cut in the step %s", step)
		c.Off(c.Nodes()...)
		c.On(lab.SameAddress, c.Nodes()...)
		c.WaitStatus("it has a leader again", func(api.Status) error { return nil })
		c.ForgetKubeconfig()
		names = append(names, string(step))
		putSecret(c, string(step))
	}
	// Each cut comes as the first voter restarts, when the nodes are in different phases.
	inATurn := func(step rotation.Step) {
		c.WaitStatus("a voter has its turn in "+string(step), func(s api.Status) error {
			r := cmp.Or(s.Rotation, new(api.Rotation))
			return cmp.Or(labtest.Same(r.Step, string(step)), labtest.Holds(r.Waiting, "to restart"))
		})
	}

	inATurn(rotation.Trust)
	c.Exec(lab.Client, "sh", "-c", "kill -KILL $(head -1 "+log+")")
	cutPower(rotation.Trust)
	inATurn(rotation.Sign)
	cutPower(rotation.Sign)
	waitForStep(c, rotation.Renew)
	cutPower(rotation.Renew)
	inATurn(rotation.Drop)
	cutPower(rotation.Drop)

	away := c.Status().Leader
	t.Logf("the leader, %s, is lost", away)
	c.Off(away)
	waitForStep(c, rotation.Sweep)
	c.On(lab.SameAddress, away)
	cutPower(rotation.Sweep)
	waitForStep(c, rotation.Sweep)
	c.Kubectl("delete", "validatingadmissionpolicybinding", "hold")

	t.Log("the command is run again")
	labtest.Contains(t, "what it says", c.Rotate(), "Going on with the rotation")
	labtest.Equal(t, "the former tokens", c.Exec(lab.Client, "sh", "-c", "grep -c ^ni1- *.former-tokens"), "1")
	c.ForgetKubeconfig()
	expectSecrets(c, names...)
	c.WaitReady()
	labtest.Equal(t, "the join tokens", c.Kubectl("-n", "kube-system", "get", "secrets", "--field-selector=type=bootstrap.kubernetes.io/token", "-o", "name"), "")
	expectOneKey(t, c, away)
	expectAllRefused(t, c, old, c.Nodes()...)
}
