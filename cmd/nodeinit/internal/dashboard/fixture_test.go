package dashboard

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
)

const markup = `"><img src=x onerror=alert(1)>`

// fakeCluster says the same text wherever it can.
type fakeCluster struct {
	text string

	mu      sync.Mutex
	picture Picture
	looks   int
	hangs   bool
}

func newFake(text string, machines int) *fakeCluster {
	c := &fakeCluster{text: text}
	c.picture.Status = api.Status{ClusterID: "x", Leader: text + "0", Config: &api.Config{Revision: 1}}
	for i := range machines {
		c.picture.Nodes = append(c.picture.Nodes, api.Node{
			Name: fmt.Sprint(text, i), ID: fmt.Sprint(text, i), Address: text, Version: text, Arch: text, Boot: text, Role: api.RoleWorker, Ready: true,
		})
	}
	return c
}

func (c *fakeCluster) edit(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *fakeCluster) Look(ctx context.Context, _ []api.Node) (p Picture, _ error) {
	var hangs bool
	if c.edit(func() { c.looks, p, hangs = c.looks+1, c.picture, c.hangs }); hangs {
		<-ctx.Done()
	}
	p.Problems = p.Status.Problems()
	return p, ctx.Err()
}

func (c *fakeCluster) Client() Client { return c }

func (c *fakeCluster) Volumes(context.Context, api.Status) (Volumes, error) {
	return Volumes{[]api.Volume{{Claim: c.text, Node: c.text, Folder: c.text, State: api.VolumeState(c.text), Mirror: c.text, Limit: 1}}, []string{c.text}}, nil
}

func (c *fakeCluster) Backups(context.Context, api.Status) (api.Backups, error) {
	return api.Backups{Copies: []api.Copy{{Claim: c.text, Place: c.text}}, Unread: []string{c.text}}, nil
}

// Vitals are those of a whole day, and differ each time.
func (c *fakeCluster) Vitals(context.Context, string) (v api.Vitals, _ error) {
	for i := 299; i >= 0; i-- {
		wave := math.Abs(math.Sin(float64(i) + float64(time.Now().Unix())))
		v.Samples = append(v.Samples, api.Sample{Age: time.Duration(i) * 288 * time.Second, CPU: wave, Memory: wave / 2, Disk: wave / 3, Celsius: 40 + 20*wave})
	}
	return v, nil
}

func (c *fakeCluster) Logs(_ context.Context, _ string, _ api.LogSelection, to io.Writer) error {
	_, err := io.WriteString(to, c.text)
	return err
}

func (c *fakeCluster) Applications(context.Context, string) ([]api.Application, error) {
	return []api.Application{{Namespace: c.text, Name: c.text, Wanted: 1, Ready: 1, Trouble: c.text, Images: []string{c.text}, Links: []string{"javascript:alert(1)", "http://" + c.text}}}, nil
}

func (c *fakeCluster) Timeline(context.Context, string) ([]api.Event, error) {
	return []api.Event{{What: c.text, Why: "`" + c.text + "`"}}, nil
}

func (c *fakeCluster) ConfigHistory(context.Context, string) ([]api.Revision, error) {
	return []api.Revision{{Author: c.text, Keys: []string{c.text}, Failure: c.text}}, nil
}

func (c *fakeCluster) ShowConfig(context.Context, string, string) (api.ShownConfig, error) {
	return api.ShownConfig{Seed: map[string]any{"a": c.text}}, nil
}

const origin = "http://127.0.0.1:8000"

func serve(d *Dashboard, request *http.Request) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	d.ServeHTTP(answer, request)
	return answer
}

func get(d *Dashboard, page string) string {
	base, _ := d.Paths()
	return serve(d, httptest.NewRequest(http.MethodGet, origin+base+page, nil)).Body.String()
}

func post(d *Dashboard, route, form string) int {
	base, _ := d.Paths()
	request := httptest.NewRequest(http.MethodPost, origin+base+route, strings.NewReader(form))
	request.Header = http.Header{"Origin": {origin}, "Content-Type": {"application/x-www-form-urlencoded"}}
	return serve(d, request).Code
}

func expect(t *testing.T, page, want string) {
	t.Helper()
	if !strings.Contains(page, want) {
		t.Fatalf("the page lacks %q:\n%s", want, page)
	}
}
