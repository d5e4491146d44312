package config_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/config"
)

func TestAReceiverIsKnownByItsURL(t *testing.T) {
	for text, want := range map[string]config.NotifyFormat{
		"url: https://ntfy.sh/home":                                       config.FormatNtfy,
		"url: 'HTTPS://me:pw@NTFY.Example.net:8443/home?auth=a'":          config.FormatNtfy,
		"url: https://push.example.net/home, format: Ntfy":                config.FormatNtfy,
		"url: https://hooks.slack.com/services/T0/B0/x":                   config.FormatSlack,
		"url: https://discord.com/api/webhooks/12/a-b_c/slack":            config.FormatSlack,
		"url: https://discord.com/api/webhooks/12/a-b_c":                  config.FormatDiscord,
		"url: 'https://discordapp.com/api/v10/webhooks/12/a?thread_id=1'": config.FormatDiscord,
		"url: 'http://192.168.1.5:8123/api/webhook/ntfy'":                 config.FormatJSON,
	} {
		if c, err := decode(t, valid+"notify: {"+text+"}"); err != nil || c.Notify.Receiver() != want {
			t.Errorf("%s: got %s, %v", text, c.Notify.Receiver(), err)
		}
	}
}

func TestAMistakeInNotifyIsNamedWithoutTheURL(t *testing.T) {
	for text, want := range map[string]string{
		"https://ntfy.sh/s3cret":                          "expected keys",
		"{url: ntfy.sh/s3cret}":                           "not an https or http URL",
		"{url:https://ntfy.sh/s3cret}":                    "a space after its colon",
		"{url: https://ntfy.sh/}":                         "no topic",
		"{url: 'https://ntfy.sh/s3 cret'}":                "a space",
		"{url: 'https://me:s3#cret@ntfy.sh/a'}":           "%23",
		"{url: 'https://ntfy.sh/s3cret#a'}":               "%23",
		"{heartbeat: 'http://169.254.169.254/s3cret'}":    "never contacts",
		"{format: slack}":                                 "url is missing",
		"{url: 'https://a.example/s3cret', format: mail}": "ntfy, slack, discord or json",
		"{after: 5}":  "such as 5m",
		"{after: 1s}": "from 30s",
		"{url: 'https://a.example/s3cret" + strings.Repeat("a", 2000) + "'}": "2000",
	} {
		if _, err := decode(t, valid+"notify: "+text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "cret") {
			t.Errorf("%.60s: got %v, want %q", text, err, want)
		}
	}
}

func TestTheURLsAreSecrets(t *testing.T) {
	const url = "https://me:pw@hooks.example.net/home/0123456789abcdef"
	c, err := decode(t, valid+"notify: {url: '"+url+"'}")
	if got := c.Notify.Secrets(); err != nil || !slices.Equal(got, []string{url, "pw", "0123456789abcdef"}) {
		t.Errorf("got %q, %v", got, err)
	}
	if text := fmt.Sprintf("%+v", c); strings.Contains(text, "0123456789abcdef") {
		t.Errorf("the URL shows in %s", text)
	}
}
