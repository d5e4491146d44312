package alerts

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/config"
)

const hostile = "<!channel> @everyone [a](https://b.example) **é** & \x1b[2J\r\nTitle: x "

func hostileMessage() message {
	p := api.Problem{Key: "k", Nodes: []string{"pi-1"}, Condition: api.Condition{Code: "NodeSilent", Cause: strings.Repeat(hostile, 99), Remedy: strings.Repeat("<😀", 999)}}
	p.Consequences = slices.Repeat([]api.Problem{p}, 9)
	return firing(p, time.Unix(0, 0)).with(p)
}

func senderTo(url string, format config.NotifyFormat) sender {
	return sender{cell(config.Config{Cluster: "home", Notify: config.Notify{URL: config.Secret(url), Format: format}})}
}

func posted(t *testing.T, format config.NotifyFormat) (request *http.Request, body []byte) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		request = r
		body, _ = io.ReadAll(r.Body)
	}))
	defer server.Close()
	if err := senderTo(strings.Replace(server.URL, "//", "//me:pw@", 1)+"/topic?thread_id=1", format).send(t.Context(), hostileMessage()); err != nil {
		t.Fatal(err)
	}
	if user, password, _ := request.BasicAuth(); request.Method != http.MethodPost || user+password != "mepw" || request.URL.Query().Get("thread_id") != "1" || !utf8.Valid(body) {
		t.Fatalf("got %s %s as %s, with %q", request.Method, request.URL, user, body)
	}
	return request, body
}

func postedJSON(t *testing.T, format config.NotifyFormat) (_ *http.Request, fields map[string]any) {
	t.Helper()
	request, body := posted(t, format)
	if err := json.Unmarshal(body, &fields); err != nil || request.Header.Get("Content-Type") != "application/json" {
		t.Fatalf("got %s: %v", body, err)
	}
	return request, fields
}

func TestNtfyGetsTextThatIsNoAttachment(t *testing.T) {
	request, body := posted(t, config.FormatNtfy)
	if h := request.Header; len(body) >= 4096 || h.Get("Title") != "home: NodeSilent on pi-1" || h.Get("Priority") != "high" || bytes.ContainsAny(body, "\x1b\r") {
		t.Errorf("got %v and %d bytes", h, len(body))
	}
}

func TestSlackGetsNoMarkup(t *testing.T) {
	_, fields := postedJSON(t, config.FormatSlack)
	if text := fields["text"].(string); len(text) > 4000 || strings.ContainsAny(text, "<>") || !strings.Contains(text, "&lt;!channel&gt;") || fields["mrkdwn"] != false {
		t.Errorf("got %v", fields)
	}
}

func TestDiscordGetsNoMentionAndNoMarkdown(t *testing.T) {
	request, fields := postedJSON(t, config.FormatDiscord)
	content := fields["content"].(string)
	if len(utf16.Encode([]rune(content))) > 2000 || !strings.Contains(content, `\[a\](https://b.example) \*\*é`) || !strings.Contains(content, "😀") {
		t.Errorf("the content is %q", content)
	}
	if fmt.Sprint(fields["allowed_mentions"]) != "map[parse:[]]" || request.URL.Query().Get("wait") != "true" {
		t.Errorf("got %s with %v", request.URL, fields)
	}
}

func TestAWebhookGetsTheDocumentedFields(t *testing.T) {
	_, fields := postedJSON(t, config.FormatJSON)
	if got := slices.Sorted(maps.Keys(fields)); fmt.Sprint(got) != "[cause cluster code consequences id message node nodes remedy since status title]" || fields["node"] != "pi-1" || fields["status"] != "firing" {
		t.Errorf("got %v", fields)
	}
}

func TestAFailureNamesOnlyTheHost(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.RawQuery)
		w.Header().Set("Location", "/elsewhere?200")
		w.Header().Set("Retry-After", "1.5")
		http.Error(w, r.URL.String(), status)
	}))
	try := func(status, want string) error {
		err := senderTo(server.URL+"/s3cret?"+status, "").send(t.Context(), message{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v, want %q", err, want)
		}
		return err
	}
	if refused, _ := errors.AsType[refusal](try("429", "429 Too Many")); refused.retryAfter != 1500*time.Millisecond {
		t.Errorf("the pause is %s", refused.retryAfter)
	}
	_ = try("302", "the URL that it leads to")
	server.Close()
	_ = try("200", "refused")
}
