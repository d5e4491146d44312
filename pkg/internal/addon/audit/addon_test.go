package audit

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/auditlog"
)

// post returns the status, and the log without the time of its first line.
func post(t *testing.T, body string) (status int, logged string) {
	t.Helper()
	log, answer := auditlog.Log(t.TempDir()), httptest.NewRecorder()
	sink(log).ServeHTTP(answer, httptest.NewRequest(http.MethodPost, component.AuditPath, strings.NewReader(body)))
	var out strings.Builder
	if err := log.Copy(t.Context(), &out, 0, false); err != nil {
		t.Fatal(err)
	}
	_, logged, _ = strings.Cut(strings.TrimSpace(out.String()), " ")
	return answer.Code, logged
}

func TestWhatIsKeptOfAnEvent(t *testing.T) {
	const (
		secret = `"objectRef": {"resource": "secrets", "namespace": "shop", "name": "db"}`
		shell  = `"verb": "get", "requestURI": "/x?command=hunter2", "objectRef": {"resource": "pods", "namespace": "shop", "name": "db", "subresource": "exec"}`
		dryRun = `"requestURI": "/x?dryRun=All", ` + secret
	)
	for name, test := range map[string]struct{ event, want string }{
		"a Secret": {
			`"verb": "create", "requestObject": {"stringData": {"a": "hunter2"}}, "responseObject": {"data": {"a": "aHVudGVyMg=="}}, ` + secret,
			"kim 192.0.2.1 create secrets/shop/db ok",
		},
		"a refusal that quotes it": {
			`"verb": "patch", "responseStatus": {"code": 422, "message": "Invalid value: hunter2"}, "annotations": {"a": "hunter2"}, ` + secret,
			"kim 192.0.2.1 patch secrets/shop/db unprocessable-entity",
		},
		"as another": {
			`"verb": "delete", "impersonatedUser": {"username": "lee"}, "objectRef": {"resource": "clusterroles", "apiGroup": "rbac", "name": "a"}`,
			`"kim as lee" 192.0.2.1 delete clusterroles.rbac/a ok`,
		},
		"no object":              {`"verb": "post", "requestURI": "/x?key=hunter2"`, "kim 192.0.2.1 post /x ok"},
		"a shell's start":        {`"stage": "ResponseStarted", ` + shell, "kim 192.0.2.1 get pods/shop/db/exec ok"},
		"a shell's end":          {`"stage": "ResponseComplete", ` + shell, ""},
		"a denied shell's start": {`"stage": "ResponseStarted", "responseStatus": {"code": 403}, ` + shell, "kim 192.0.2.1 get pods/shop/db/exec forbidden"},
		"a denied shell's end":   {`"stage": "ResponseComplete", "responseStatus": {"code": 403}, ` + shell, ""},
		"a dry run":              {`"verb": "create", ` + dryRun, ""},
		"no read is dry":         {`"verb": "get", ` + dryRun, "kim 192.0.2.1 get secrets/shop/db ok"},
		"a body overrules":       {`"verb": "delete", ` + dryRun, "kim 192.0.2.1 delete secrets/shop/db ok"},
	} {
		status, got := post(t, `{"items": [{"user": {"username": "kim"}, "sourceIPs": ["198.51.100.1", "192.0.2.1"], `+test.event+`}]}`)
		if status != http.StatusOK || got != test.want {
			t.Errorf("%s: got %d and %q, want %q", name, status, got, test.want)
		}
	}
	if status, got := post(t, `{"items": [{"verb": "get"}, `); status != http.StatusBadRequest || got != "" {
		t.Errorf("half a batch: got %d and %q", status, got)
	}
}
