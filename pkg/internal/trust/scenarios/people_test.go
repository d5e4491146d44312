//go:build e2e && linux

package scenarios

import (
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// as runs kubectl with a person's file.
func as(c *labtest.Cluster, file string, args ...string) (string, error) {
	return c.TryExec(lab.Client, append([]string{"kubectl", "--kubeconfig", file}, args...)...)
}

func TestPeopleGetAndLoseAccess(t *testing.T) {
	c := labtest.Up(t, "3")
	voters := c.Nodes()
	c.Serve("web", "n2")
	c.Kubectl("create", "namespace", "shop")

	t.Run("each has its role and no more", func(t *testing.T) {
		c := c.With(t)
		c.Nodeinit("kubeconfig", "--user", "kim", "--role", "edit", "--namespace", "shop", "--expires", "90d", "-o", "kim")
		c.Nodeinit("kubeconfig", "--user", "lee@example.net", "-o", "lee")
		c.Nodeinit("kubeconfig", "--user", "max", "--role", "admin", "-o", "max")
		for question, want := range map[string]string{
			"kim create secrets": "yes", "kim get pods -n default": "no", "kim create rolebindings": "no",
			"lee list pods -A": "yes", "lee get secrets": "no", "lee delete pods": "no", "max delete nodes": "yes",
		} {
			words := strings.Fields(question)
			got, _ := as(c, words[0], append([]string{"auth", "can-i"}, words[1:]...)...)
			labtest.Equal(t, question, got, want)
		}
		for _, file := range []string{"max", c.Kubeconfig()} {
			if groups := must(as(c, file, "auth", "whoami", "-o", "jsonpath={.status.userInfo.groups}")); strings.Contains(groups, "system:masters") {
				t.Errorf("%s is in %s", file, groups)
			}
		}
		list := strings.Join(strings.Fields(c.Nodeinit("access", "list")), " ")
		labtest.Contains(t, "the list", list, "kim edit shop "+time.Now().UTC().Add(90*24*time.Hour).Format(time.DateOnly))
		labtest.Contains(t, "the list", list, "lee@example.net view (all)")
		for flags, want := range map[string]string{
			"--user system:node:n1": "not a person's name", "--user kim --role root": "not a role", "--role view": "--user",
			"--user kim --namespace nowhere": "no namespace nowhere", "--user kim --expires soon": "such as 30m", "--user=": "is empty",
		} {
			_, err := c.TryNodeinit(append([]string{"kubeconfig"}, strings.Fields(flags)...)...)
			labtest.Fails(t, flags, err, want)
		}
		c.Nodeinit("kubeconfig", "--user", "guest", "--expires", "3s", "-o", "guest")
		c.WaitExec(lab.Client, "kubectl --kubeconfig guest get pods 2>&1 | grep -i 'logged in' && nodeinit access list | grep 'guest.*expired'")
	})

	t.Run("a revoked one is refused everywhere, and stays so", func(t *testing.T) {
		c := c.With(t)
		old := []credential{fromKubeconfig("max", c.Exec(lab.Client, "cat", "max"))}
		labtest.Equal(t, "what it opens", strings.Join(opened(c, old, voters...), ","), "max: 10250,max: 10257,max: 10259,max: 6443")
		c.Kubectl("create", "clusterrolebinding", "by-name", "--clusterrole=view", "--user=max")
		shell := c.Background("sh", "-c", "kubectl --kubeconfig max exec web -- sh -c 'echo in; sleep 9999'; echo out")
		watch := c.Background("sh", "-c", "kubectl --kubeconfig max get --raw '/api/v1/namespaces?watch=1'; echo out")
		c.WaitExec(lab.Client, "grep in "+shell+" && grep shop "+watch)
		c.Nodeinit("access", "revoke", "max")
		expectAllRefused(t, c, old, voters...)
		c.WaitExec(lab.Client, "grep -x out "+shell+" && grep -x out "+watch)

		c.Nodeinit("kubeconfig", "--user", "max", "--role", "admin", "-o", "max2")
		must(as(c, "max2", "get", "nodes"))
		expectAllRefused(t, c, old, voters...)
		_, err := c.TryNodeinit("access", "revoke", "maxx")
		labtest.Fails(t, "a mistyped name", err, "nobody named")

		stalled := c.Nodes(c.Status().Leader)[0]
		c.Exec(stalled, "systemctl", "stop", "nodeinit")
		_, err = c.TryNodeinit("access", "revoke", "guest")
		labtest.Fails(t, "a revocation that an API server has not heard of", err, stalled+" may still take them")
		c.Exec(stalled, "systemctl", "start", "nodeinit")
		c.WaitReady()

		plain := []credential{fromKubeconfig("the plain one", c.Nodeinit("kubeconfig"))}
		c.Nodeinit("access", "revoke", api.Administrator)
		expectAllRefused(t, c, plain, voters...)
		c.ForgetKubeconfig()
		c.Kubectl("get", "nodes")
	})

	t.Run("the audit log says who, and not what a Secret holds", func(t *testing.T) {
		c := c.With(t)
		must(as(c, "kim", "create", "secret", "generic", "till", "--from-literal=pin=sesame"))
		_, err := as(c, "kim", "patch", "secret", "till", "-p", `{"type": "sesame"}`)
		labtest.Fails(t, "a patch whose refusal quotes it", err, "sesame")
		_, _ = as(c, "lee", "delete", "pod", "web")
		for _, line := range []string{
			" kim " + lab.ClientAddress + " create secrets/shop/till ok", " lee@example.net .* delete pods/default/web forbidden",
			" max .* pods/default/web/exec ok", " token:root@.* access/revoke user=max ok", " token:root@.* access \"user=kim role=edit namespace=shop\" ok",
		} {
			c.WaitExec(lab.Client, "nodeinit logs audit | grep -e '"+line+"'")
		}
		c.WaitExec(lab.Client, "nodeinit logs audit | grep 'kim.* patch secrets/shop/till'")
		for _, voter := range voters {
			c.Exec(voter, "sh", "-c", "! grep -r -e sesame -e c2VzYW1l /var/lib/nodeinit/audit")
		}
		before := c.Nodeinit("logs", "audit")
		t.Log(before)
		c.Consistently("an idle cluster logs nothing", 45*time.Second, func() error { return labtest.Same(strings.TrimPrefix(c.Nodeinit("logs", "audit"), before), "") })
	})

	t.Run("a removed node is refused", func(t *testing.T) {
		c := c.With(t)
		c.Nodeinit("seed", "build", "--worker", "-o", "worker")
		worker := c.Add("1", labtest.UserData(c.Exec(lab.Client, "cat", "worker/user-data")))[0]
		card := onDiskOf(c, worker, workerKeyringOf(c))
		open := strings.Join(opened(c, card, voters...), ",")
		for _, want := range []string{"key of n4: 9743", "kubelet of n4: 6443", "proxy of n4: 6443"} {
			labtest.Contains(t, "what the card opens", open, want)
		}
		c.Off(worker)
		c.WaitStatus("it is missed", func(api.Status) error { return labtest.Same(c.Node(worker).Has("NodeSilent"), true) })
		c.Nodeinit("node", "remove", worker, "--yes")
		c.Eventually("the card opens nothing", func() error { return labtest.Same(strings.Join(opened(c, card, voters...), ","), "") })

		t.Log("another machine takes its name")
		c.Reflash(worker)
		c.WaitReady()
		c.ExpectNodes("n1", "n2", "n3", worker)
		expectAllRefused(t, c, card, voters...)
	})

	t.Run("a restore brings nobody back", func(t *testing.T) {
		c := c.With(t)
		gone := append(onDiskOf(c, "n4", workerKeyringOf(c)), fromKubeconfig("kim", c.Exec(lab.Client, "cat", "kim")))
		c.Nodeinit("backup", "-o", "saved")
		c.Nodeinit("access", "revoke", "kim")
		c.Nodeinit("node", "remove", "n4", "--yes")
		c.Off("n4")
		// The nodes remember by themselves.
		c.Exec(lab.Client, "sh", "-c", "rm *.revoked.json")
		c.Nodeinit("restore", "saved", "--yes")
		c.WaitVoters(voters...)
		c.WaitReady()
		expectAllRefused(t, c, gone, voters...)
		c.ExpectNodes(voters...)
		must(as(c, "lee", "get", "pods"))
		if list := c.Nodeinit("access", "list"); strings.Contains(list, "kim") {
			t.Errorf("kim is back:\n%s", list)
		}
	})
}
