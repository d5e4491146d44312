package config

import (
	"cmp"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
)

const (
	defaultNotifyAfter = 3 * time.Minute
	minNotifyAfter     = 30 * time.Second
	maxNotifyAfter     = 24 * time.Hour
	maxNotifyURL       = 2000
)

// Notify says where alerts go. The zero value is nowhere.
type Notify struct {
	URL Secret
	// Format is empty to go by the URL.
	Format NotifyFormat
	// After is zero for the default.
	After     time.Duration
	Heartbeat Secret
}

// NotifyFormat is what a receiver takes.
type NotifyFormat string

// The formats.
const (
	FormatNtfy    NotifyFormat = "ntfy"
	FormatSlack   NotifyFormat = "slack"
	FormatDiscord NotifyFormat = "discord"
	FormatJSON    NotifyFormat = "json"
)

var (
	// Discord takes Slack's format under a webhook's path with /slack added.
	slackPath   = regexp.MustCompile(`^/services/T\w+/B\w+/\w+/?$|/webhooks/\d+/[^/]+/slack/?$`)
	discordPath = regexp.MustCompile(`^/api/(v\d+/)?webhooks/\d+/[^/]+/?$`)
)

// Receiver returns the format to send.
func (n Notify) Receiver() NotifyFormat {
	switch u := parseChecked(n.URL); {
	case n.Format != "":
		return n.Format
	case u.Hostname() == "hooks.slack.com" || slackPath.MatchString(u.Path):
		return FormatSlack
	case discordPath.MatchString(u.Path):
		return FormatDiscord
	case strings.Contains(u.Hostname(), "ntfy"):
		return FormatNtfy
	}
	return FormatJSON
}

// Patience returns how long a problem must last to be worth a message.
func (n Notify) Patience() time.Duration { return cmp.Or(n.After, defaultNotifyAfter) }

// Hosts returns those of the two URLs, which are fit to show.
func (n Notify) Hosts() (receiver, heartbeat string) {
	return parseChecked(n.URL).Host, parseChecked(n.Heartbeat).Host
}

// Secrets returns the URLs, and the parts of them that a server may repeat. The path is left out
// where it is a short word such as a topic named for the cluster, which would be blanked all over a log.
func (n Notify) Secrets() (all []string) {
	const longPart = 16
	for _, whole := range []Secret{n.URL, n.Heartbeat} {
		if whole == "" {
			continue
		}
		u := parseChecked(whole)
		all = append(all, string(whole))
		if password, _ := u.User.Password(); password != "" {
			all = append(all, password)
		}
		parts := strings.FieldsFunc(u.RequestURI(), func(r rune) bool { return strings.ContainsRune("/?&=", r) })
		all = append(all, slices.DeleteFunc(parts, func(part string) bool { return len(part) < longPart })...)
	}
	return all
}

func parseChecked(text Secret) *url.URL {
	u, _ := url.Parse(string(text)) // decodeNotifyURL has made it.
	return cmp.Or(u, &url.URL{})
}

func (c *Config) decodeNotify(v yamlnode.Value) error {
	const example = "write `notify: {url: https://ntfy.example.net/home}`"
	if !v.IsMapping() {
		return v.Errorf("expected keys: " + example)
	}
	n := &c.Notify
	err := decodeKeys(v, map[string]func(yamlnode.Value) error{
		"url": n.URL.decodeNotifyURL, "heartbeat": n.Heartbeat.decodeNotifyURL, "format": n.decodeFormat, "after": n.decodeAfter,
	})
	switch {
	case err != nil:
		return err
	case n.URL == "" && n.Format != "":
		return v.Errorf("url is missing: " + example)
	case n.URL != "" && n.Receiver() == FormatNtfy && strings.Trim(parseChecked(n.URL).Path, "/") == "":
		return v.Errorf("the URL of ntfy names no topic: " + example)
	}
	return nil
}

// decodeNotifyURL repeats nothing of it but the host.
func (s *Secret) decodeNotifyURL(v yamlnode.Value) error {
	text, err := v.PublicText()
	if err != nil {
		return err
	}
	u, err := url.Parse(text)
	switch {
	case len(text) > maxNotifyURL:
		return v.Errorf("this URL has more than %d characters", maxNotifyURL)
	case strings.ContainsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }):
		return v.Errorf("this URL holds a space or a line break: copy it again, and give only one")
	case err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "":
		return v.Errorf("this is not an https or http URL: write one such as https://ntfy.example.net/home, and in a password write / ? # %% as %%2F %%3F %%23 %%25")
	case strings.Contains(text, "#"):
		return v.Errorf("this URL holds a #, and what follows that would never be sent: write it as %%23, or leave it out")
	}
	if address, err := netip.ParseAddr(u.Hostname()); err == nil && IsLinkLocalOrMetadata(address) {
		return v.Errorf("%s is a link-local or cloud metadata address, which a node never contacts", address)
	}
	u.Host, err = hostAndPort(v, u)
	*s = Secret(u.String())
	return err
}

func (n *Notify) decodeFormat(v yamlnode.Value) error {
	text, err := v.Text()
	n.Format = NotifyFormat(strings.ToLower(text))
	if err == nil && !slices.Contains([]NotifyFormat{FormatNtfy, FormatSlack, FormatDiscord, FormatJSON}, n.Format) {
		return v.Errorf("this is not a format: use ntfy, slack, discord or json")
	}
	return err
}

func (n *Notify) decodeAfter(v yamlnode.Value) error {
	text, err := v.Text()
	if err != nil {
		return err
	}
	if n.After, err = time.ParseDuration(text); err != nil || n.After < minNotifyAfter || n.After > maxNotifyAfter {
		return v.Errorf("this is not a duration from 30s to 24h: write one such as 5m")
	}
	if n.After == defaultNotifyAfter {
		n.After = 0
	}
	return nil
}

func encodeNotify(c Config) any {
	n := c.Notify
	all := given(object{"url": string(n.URL), "heartbeat": string(n.Heartbeat), "format": string(n.Format)})
	if n.After != 0 {
		all["after"] = n.After.String()
	}
	return all
}
