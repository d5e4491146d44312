package dashboard

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestOnlyABrowserOnThisMachineWithTheKeyGetsIn(t *testing.T) {
	d := New(t.Context(), Options{Cluster: newFake("n", 1)})
	base, once := d.Paths()
	for _, c := range []struct {
		method, url, origin string
		want                int
	}{
		{"GET", origin + base, "", 200},
		{"GET", "http://localhost:9" + base + "assets/live.js", "http://localhost:9", 200},
		{"GET", origin + strings.TrimSuffix(base, "/"), "", 303},
		{"GET", origin + once, "", 303},
		{"GET", origin + once, "", 403},
		{"GET", origin + "/", "", 403},
		{"GET", origin + base[:len(base)-2] + "/", "", 403},
		{"GET", origin + "/assets/live.js", "", 403},
		{"GET", "http://rebound.example.net:8000" + base, "", 403},
		{"GET", "http://127.0.0.1.example.net:8000" + base, "", 403},
		{"GET", origin + base, "http://127.0.0.1:8001", 403},
		{"GET", origin + base + "run?action=backup", "", 405},
		{"POST", origin + base + "run", "", 403},
		{"POST", origin + base + "run", "null", 403},
		{"POST", origin + base + "run?action=backup", origin, 400},
	} {
		request := httptest.NewRequest(c.method, c.url, nil)
		request.Header.Set("Origin", c.origin)
		answer := serve(d, request)
		if answer.Code != c.want || !strings.HasPrefix(answer.Header().Get("Content-Security-Policy"), "default-src 'none';") {
			t.Errorf("%+v: got %d, with %v", c, answer.Code, answer.Header())
		}
		if answer.Code == http.StatusForbidden && strings.Contains(fmt.Sprint(answer.Header(), answer.Body), strings.Trim(base, "/")) {
			t.Errorf("%+v: the refusal has the key", c)
		}
	}
}
