package alerts

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/config"
)

// What each receiver takes in one message. They count characters, or UTF-16's units, and neither is more than the bytes.
const (
	// ntfyLimit is in bytes. A longer message would become an attachment.
	ntfyLimit    = 4000
	slackLimit   = 4000
	discordLimit = 2000
)

// suppressEmbeds is the flag by which Discord fetches no link in a message.
const suppressEmbeds = 1 << 2

// slackEscaper keeps a text from mentioning anybody, or hiding a link.
var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// encode returns the request that posts a message.
func encode(ctx context.Context, notify config.Notify, cluster string, m message) (*http.Request, error) {
	target, err := url.Parse(string(notify.URL))
	if err != nil {
		return nil, errors.New("notify.url is no URL")
	}
	title, text, header := m.title(cluster), m.text(), http.Header{"Content-Type": {"application/json"}}
	var body []byte
	switch notify.Receiver() {
	case config.FormatNtfy:
		priority, tag := "default", map[status]string{statusFiring: "warning", statusResolved: "white_check_mark", statusTest: "bell"}[m.Status]
		if m.Status == statusFiring && (api.Condition{Code: m.Code}).Stops() {
			priority = "high"
		}
		header = http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "Title": {mime.BEncoding.Encode("UTF-8", title)}, "Priority": {priority}, "Tags": {tag}}
		body = []byte(clip(text, ntfyLimit))
	case config.FormatSlack:
		body, err = json.Marshal(map[string]any{"text": clip(slackEscaper.Replace(title+"\n"+text), slackLimit), "mrkdwn": false, "unfurl_links": false})
	case config.FormatDiscord:
		// Without wait, a message that Discord has not saved is no error.
		query := target.Query()
		query.Set("wait", "true")
		target.RawQuery = query.Encode()
		body, err = json.Marshal(map[string]any{
			"content": clip("**"+withoutMarkdown(title)+"**\n"+withoutMarkdown(text), discordLimit), "flags": suppressEmbeds, "allowed_mentions": map[string][]string{"parse": {}},
		})
	case config.FormatJSON:
		body, err = json.Marshal(struct {
			message
			Cluster string `json:"cluster"`
			Node    string `json:"node"`
			Title   string `json:"title"`
			Text    string `json:"message"`
		}{m, cluster, append(slices.Clip(m.Nodes), "")[0], title, text})
	}
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), bytes.NewReader(body))
	if err == nil {
		request.Header = header
	}
	return request, err
}

var markdown = regexp.MustCompile("(?m)[\\\\*_~`|\\[\\]<>#]|^-")

// withoutMarkdown escapes what Discord would format, since it cannot be told not to.
func withoutMarkdown(text string) string { return markdown.ReplaceAllString(text, `\$0`) }
