package coordinator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/revision"
	"github.com/nodeinit/nodeinit/pkg/internal/base/redact"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

const flagsPrefix = "extraArgs."

// secretField is the name of a field of a secret key that holds the secret.
var secretField = regexp.MustCompile(`^(accessKey|secretKey|password|client-key-password|key|private|shared)$`)

// placeholder is what stands for a secret.
var placeholder = regexp.MustCompile(`\[(hidden|certificate) [0-9a-f]{4}\]`)

// plainFlag is the name of one whose value is a choice among words, or a list of amounts.
var plainFlag = regexp.MustCompile(`-(policy|mode|plugins|gates|level|format|reserved|hard|soft|range|controllers)$`)

// shown returns a key's value fit for the operator's screen, and a seed that has only that key.
// Each secret gives way to a short fingerprint, by which it shows that it has changed.
func (t *term) shown(ctx context.Context, s revision.State, key keys.Key, digest keys.Digest) (plain any, _ *seed.Seed, _ error) {
	switch digest {
	case "":
		return nil, &seed.Seed{Config: config.Defaults()}, nil
	case revision.OnCard:
		return "[as on its card]", &seed.Seed{Config: config.Defaults()}, nil
	}
	value, err := t.value(ctx, digest)
	if err != nil {
		return nil, nil, fmt.Errorf("read %s: %w", key.Name, err)
	}
	parsed, err := keys.Values{key.Name: value}.Seed(&seed.Seed{})
	if err != nil {
		return nil, nil, err
	}
	hide := func(secret string) string { return "[hidden " + s.Fingerprint(secret)[:4] + "]" }
	if err := json.Unmarshal(value, &plain); err != nil {
		return nil, nil, err
	}
	if key.Secret {
		if plain, err = withoutSecrets(key, plain, parsed, hide); err != nil {
			return nil, nil, err
		}
	}
	return mapTexts("", plain, func(field, text string) string {
		switch {
		case key.Secret && secretField.MatchString(field):
			return hide(text)
		case strings.HasPrefix(text, "-----BEGIN"):
			return "[certificate " + s.Fingerprint(text)[:4] + "]"
		}
		return redact.Redactor{}.Text(text) // A token may have been pasted anywhere.
	}), parsed, nil
}

// withoutSecrets leaves only those that secretField finds. It hides all of a key that it does not know.
func withoutSecrets(key keys.Key, plain any, s *seed.Seed, hide func(string) string) (any, error) {
	var items []any
	switch component, areFlags := strings.CutPrefix(key.Name, flagsPrefix); {
	case areFlags:
		for _, flag := range s.Config.ExtraArgs[config.Component(component)] {
			if name, value, _ := strings.Cut(flag, "="); seed.IsSecretFlag(name, value) && !plainFlag.MatchString(name) {
				flag = name + "=" + hide(value)
			}
			items = append(items, flag)
		}
	case key.Name == keys.Manifests:
		for _, object := range objectsOf(s.Config.Manifests) {
			items = append(items, kube.RefOf(object).String()+" "+hide(string(kube.Encode(object))))
		}
	case key.Name == keys.Charts:
		return mapTexts("", plain, func(field, text string) string {
			if field == "values" || field == "archive" {
				return hide(text)
			}
			return text
		}), nil
	case key.Name == keys.Files:
		for _, f := range s.Host.Files {
			items = append(items, fmt.Sprintf("%s %04o %s", strings.TrimSpace(f.Path+" "+f.Owner), f.Mode, hide(fmt.Sprint(f.Append, string(f.Content)))))
		}
	case key.Name == keys.Network:
		text, err := json.Marshal(s.Host.Network)
		if err == nil {
			err = json.Unmarshal(text, &plain)
		}
		return plain, err
	case key.Name == "proxy":
		proxy := plain.(map[string]any)
		if proxy["url"] = s.Config.Proxy.Origin(); proxy["url"] != string(s.Config.Proxy.URL) {
			proxy["password"] = string(s.Config.Proxy.URL)
		}
		return proxy, nil
	case key.Name == keys.Notify:
		receiver, heartbeat := s.Config.Notify.Hosts()
		return mapTexts("", plain, func(field, text string) string {
			if host, isURL := map[string]string{"url": receiver, "heartbeat": heartbeat}[field]; isURL {
				return host + " " + hide(text)
			}
			return text
		}), nil
	case key.Name == keys.Backup, key.Name == "registries":
		return plain, nil
	default:
		return hide(fmt.Sprint(plain)), nil
	}
	return items, nil
}

func mapTexts(field string, value any, change func(field, text string) string) any {
	switch value := value.(type) {
	case map[string]any:
		for name, inner := range value {
			value[name] = mapTexts(name, inner, change)
		}
	case []any:
		for i, item := range value {
			value[i] = mapTexts(field, item, change)
		}
	case string:
		return change(field, value)
	case float64:
		if secretField.MatchString(field) {
			return change(field, fmt.Sprint(value))
		}
	}
	return value
}

// Show returns the cluster's configuration, or that of the machine in the query.
func (c *Coordinator) Show(ctx context.Context, _ rpc.Caller, query url.Values) (shown api.ShownConfig, _ error) {
	t, err := c.term()
	if err != nil {
		return shown, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	registry, s, err := t.load()
	if err != nil {
		return shown, err
	}
	if s.Number == 0 {
		return shown, errors.New("the cluster has no configuration yet; try again in a moment")
	}
	settings, defaults := registry.Cluster.Settings, config.Defaults()
	block := map[string]any{
		"cluster": c.ClusterName, "podCIDR": settings.PodCIDR, "serviceCIDR": settings.ServiceCIDR,
		"controlPlanes": defaults.ControlPlanes, "replaceAfter": defaults.ReplaceAfter.String(),
	}
	shown = api.ShownConfig{Revision: s.Number, Machine: query.Get("machine"), Seed: map[string]any{"nodeinit": block}, Own: map[string][]string{}}
	digests := s.Shared
	if shown.Machine != "" {
		record, err := machineNamed(shown.Machine, s, registry)
		if err != nil {
			return shown, err
		}
		digests, shown.Seed["hostname"] = s.Effective(record.ID), record.Name
		if !record.Full {
			block["controlPlanes"], block["replaceAfter"] = settings.ControlPlanes, settings.ReplaceAfter.String()
		}
	}
	flags := map[string]any{}
	for _, key := range keys.All {
		value, _, err := t.shown(ctx, s, key, digests[key.Name])
		switch component, areFlags := strings.CutPrefix(key.Name, flagsPrefix); {
		case err != nil:
			return shown, err
		case value == nil:
		case areFlags:
			block["extraArgs"], flags[component] = flags, value
		case key.InBlock():
			block[key.Name] = value
		default:
			shown.Seed[key.Name] = value
		}
	}
	for _, record := range registry.Nodes {
		if own := s.Machines[record.ID].Own; len(own) > 0 && (shown.Machine == "" || shown.Machine == record.Name) {
			shown.Own[record.Name] = slices.Sorted(maps.Keys(own))
		}
	}
	return shown, nil
}

// History returns the revisions that are kept, the oldest first.
func (c *Coordinator) History(context.Context, rpc.Caller, url.Values) ([]api.Revision, error) {
	t, err := c.term()
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	_, s, err := t.load()
	return describeRevisions(s, s.History), err
}

func describeRevisions(s revision.State, revisions []revision.Revision) []api.Revision {
	described := []api.Revision{}
	for _, r := range revisions {
		outcome := api.RevisionDone
		switch {
		case r.Failure != "":
			outcome = api.RevisionFailed
		case s.Undone(r.Number):
			outcome = api.RevisionUndone
		case s.Rollout != nil && r.Number == s.Number:
			outcome = api.RevisionRunning
		}
		described = append(described, api.Revision{
			Number: r.Number, Kind: string(r.Kind), Time: r.Time, Author: r.Author, Machine: r.Machine,
			Keys: append([]string{}, r.Keys()...), Undoes: r.Undoes, State: outcome, Failure: r.Failure,
		})
	}
	return described
}
