package config_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/config"
)

func TestCharts(t *testing.T) {
	c, err := decode(t, valid+`charts:
- {name: a, chart: podinfo, repository: 'https://Charts.example.net/stable/', version: v1.2.3-rc.1+b2, adopt: yes}
- {name: a, namespace: shop, chart: 'oci://registry-1.docker.io/owner/shop', values: {password: hunter2}}
- {name: b, chart: ./shop-1.0.0.tgz}
- {name: c, chart: shop.tgz, archive: "H4sI\n AA=="}`)
	want := []config.Chart{
		{Name: "a", Namespace: "default", Chart: "podinfo", Repository: "https://charts.example.net/stable", Version: "v1.2.3-rc.1+b2", Adopt: true},
		{Name: "a", Namespace: "shop", Chart: "oci://registry-1.docker.io/owner/shop", Values: `{"password":"hunter2"}`},
		{Name: "b", Namespace: "default", Chart: "shop-1.0.0.tgz"},
		{Name: "c", Namespace: "default", Chart: "shop.tgz", Archive: "\x1f\x8b\x08\x00"},
	}
	if err != nil || !slices.Equal(c.Charts, want) {
		t.Fatalf("got %+v, %v", c.Charts, err)
	}
	for i, host := range []string{"charts.example.net", "docker.io", "", ""} {
		if chart := c.Charts[i]; chart.Host() != host || chart.IsFile() != (host == "") {
			t.Errorf("%s is at %q, and a file: %t", chart.Chart, chart.Host(), chart.IsFile())
		}
	}
	if shown := fmt.Sprintf("%+v", c); strings.Contains(shown, "hunter2") {
		t.Errorf("the block prints as %s", shown)
	}
}

func TestValuesKeepTheirTypesInEverySpelling(t *testing.T) {
	const want = `{"big":12345678901234567,"gone":null,"list":[1,"2",true],"tag":"1.10"}`
	for values, want := range map[string]string{
		`{tag: "1.10", list: [1, "2", yes], gone: null, big: 12345678901234567}`:            want,
		`"# a file\ntag: '1.10'\nlist: [1, '2', true]\ngone:\nbig: 12345678901234567"`:      want,
		`'{"tag": "1.10", "list": [1, "2", true], "gone": null, "big": 12345678901234567}'`: want,
		`{}`: "", `"# nothing"`: "",
	} {
		c, err := decode(t, valid+"charts: {name: a, chart: a.tgz, values: "+values+"}")
		if err != nil {
			t.Errorf("%s: %v", values, err)
		} else if got := string(c.Charts[0].Values); got != want {
			t.Errorf("%s gives %s", values, got)
		}
	}
}

func TestBadCharts(t *testing.T) {
	const repository = "name: a, repository: 'https://example.net', "
	for _, test := range [][2]string{
		{"chart: a.tgz", "name or chart is missing"},
		{"name: --debug, chart: a.tgz", "not a DNS label"},
		{"name: " + strings.Repeat("a-", 27) + "a, chart: a.tgz", "up to 53"},
		{"name: a, namespace: ../b, chart: a.tgz", "not a DNS label"},
		{"name: a, chart: a.tgz}, {name: a, namespace: default, chart: b.tgz", "default/a is here twice"},
		{"name: a, chart: podinfo", "repository is missing"},
		{"name: a, chart: ../a.tgz", "with no folder"},
		{"name: a, chart: bitnami/nginx", "a chart's name in its repository"},
		{"name: a, chart: a.tgz, version: 1.0.0", "only one version"},
		{"name: a, chart: a.tgz, archive: '?'", "not base64"},
		{"name: a, chart: 'oci://me:hunter2@example.net/a'", "put a login under registries"},
		{"name: a, chart: 'oci://example.net/a:1.0.0'", "put that under version"},
		{"name: a, chart: 'oci://example.net'", "not a chart in a registry"},
		{"name: a, chart: 'oci://169.254.0.1/a'", "link-local"},
		{"name: a, chart: a, repository: 'http://169.254.0.1'", "link-local"},
		{"name: a, chart: a, repository: 'https://me:hunter2@example.net'", "holds credentials"},
		{"name: a, chart: a, repository: 'https://example.net?key=hunter2'", "has a query"},
		{"name: a, chart: a, repository: 'oci://example.net'", "a registry goes under chart"},
		{repository + "chart: --untar", "a chart's name in its repository"},
		{repository + "chart: a.tgz", "a name in its index"},
		{repository + "chart: a, archive: H4sI", "stands in for a file"},
		{repository + "chart: a, version: 1.2", "not an exact version"},
		{repository + "chart: a, version: '^1.2.3'", "not an exact version"},
		{repository + "chart: a, values: hunter2", "not a chart's values"},
		{repository + "chart: a, values: [hunter2]", "not a chart's values"},
		{repository + `chart: a, values: "a: *hunter2"`, "not a chart's values"},
		{repository + `chart: a, values: "a: 1\n---\nb: hunter2"`, "not a chart's values"},
		{repository + "chart: a, valuse: {}", `the nearest valid key is "values"`},
	} {
		_, err := decode(t, valid+"charts: [{"+test[0]+"}]")
		if err == nil || !strings.Contains(err.Error(), test[1]) || !strings.Contains(err.Error(), ":3: ") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v, want %q", test[0], err, test[1])
		}
	}
}

func TestCheckArchives(t *testing.T) {
	packed := func(size int) config.Chart {
		return config.Chart{Chart: "a.tgz", Archive: config.Secret("\x1f\x8b" + strings.Repeat("a", size-2))}
	}
	largest := packed(config.MaxArchive)
	for want, charts := range map[string][]config.Chart{
		"<nil>":               {largest, largest, largest, largest, {Chart: "oci://example.net/a"}},
		"4 MiB together":      {largest, largest, largest, largest, packed(2)},
		"larger than 1 MiB":   {packed(config.MaxArchive + 1)},
		"not beside the seed": {{Chart: "a.tgz"}},
		"not a packed chart":  {{Chart: "a.tgz", Archive: "<html>"}},
	} {
		if err := config.CheckArchives(charts); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
