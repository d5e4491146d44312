package main

import (
	"bytes"
	"os"
	"strings"
	"testing"

	validator "github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/nodeinit/nodeinit/pkg/seed"
)

const (
	docs  = "../../docs/"
	start = "cluster: home\ntoken: ni1-xqv3yzy7jbsgi6xk37gvvfm6xn66jyt6dsfm5q5fx6hsbnox2ka5semg\n"
	s3    = "endpoint: 'https://s3.example.net', bucket: abc, accessKey: a, secretKey: b"
)

func TestSchemaAndManualFollowTheTypes(t *testing.T) {
	want, err := generate(docs)
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(docs + schemaFile); !bytes.Equal(got, want) {
		t.Error("docs/seed.schema.json is stale: run `go generate ./tools/seedschema`")
	}
	manual, err := readManual(docs)
	if err != nil {
		t.Fatal(err)
	}
	for key := range manual {
		if !bytes.Contains(want, []byte(`"`+key[strings.LastIndex(key, ".")+1:]+`": {`)) {
			t.Errorf("the manual describes %s, which the types lack", key)
		}
	}
}

func TestSchemaAgreesWithTheReader(t *testing.T) {
	compiled, err := validator.NewCompiler().Compile(docs + schemaFile)
	if err != nil {
		t.Fatal(err)
	}
	for valid, cases := range map[bool][]string{
		true: {
			"", "initialNodes: 3", "initialNodes: '3'", "vip: 192.168.1.50/24", "vip:", "controlPlanes: 5", "role: worker", "replaceAfter: 1m30s",
			"apiNames: [a.example.net]", "peers: 192.168.1.11", "subnet: 192.168.1.0/24", "zone: attic", "labels: {rack: 1}",
			"taints: ['a=b:NoSchedule', {key: c, effect: NoExecute}]", "podCIDR: 10.0.0.0/16", "serviceCIDR: [10.1.0.0/16]", "backup: off",
			"backup: {every: 6h, keep: 3, s3: {prefix: p, region: r, " + s3 + "}}", "images: [nginx]",
			"registries: {a.example.net: {mirrors: ['https://b.example.net'], username: u, password: p, plainHTTP: true}}",
			"loadBalancer: {addresses: [10.0.0.1-10.0.0.9, 10.0.1.0/28, 10.0.2.1]}", "loadBalancer: {addresses: 10.0.0.1}",
			"disable: [coredns, flannel, kube-proxy, loadBalancer]", "manifests: [text, {kind: Pod}]", "extraArgs: {kubelet: {v: 2}, flannel: [v=2]}",
			"proxy: {url: 'http://proxy.example.net:3128', noProxy: [.lan]}", "trustedNetworks: [192.168.1.0/24]",
			"charts: [{name: a, chart: a, repository: 'https://example.net', version: 1.0.0, values: {b: 1}, adopt: true}]", "charts: {name: a, chart: a.tgz, values: 'b: 1'}",
			"role: edge\npeers: [home.example.net]", "vip: 2001:db8::50", "disable: [" + partsOfTheManual(t) + "]", "apiBalancer: priority",
			"podCIDR: fd00:244::/56\nserviceCIDR: fd00:96::/112\nloadBalancer: {addresses: ['2001:db8::60-2001:db8::69']}",
		},
		false: {
			"initalNodes: 3", "initialNodes: three", "vip: example.net", "controlPlanes: 2", "role: master", "replaceAfter: 10", "subnet: 192.168.1.0",
			"disable: [etcd]", "loadBalancer: {addresses: [lan]}", "loadBalancer: {pool: 10.0.0.1}", "extraArgs: [v=2]", "backup: {evry: 1h}", "backup: {s3: {bucket: abc}}", "registries: {a.example.net: {mirror: x}}", "labels: [a]",
			"proxy: {uri: x}", "trustedNetworks: [lan]", "charts: [{name: a}]", "charts: [{name: a, chart: a.tgz, set: b}]",
		},
	} {
		for _, more := range cases {
			block := start + more + "\n"
			for name, text := range map[string]string{"nodeinit.yaml": block, "user-data": "packages: [vim]\nnodeinit:\n  " + strings.ReplaceAll(block, "\n", "\n  ")} {
				var document any
				if err := yaml.Unmarshal([]byte(text), &document); err != nil {
					t.Fatal(err)
				}
				_, readErr := seed.Parse(seed.Files{name: []byte(text)})
				if schemaErr := compiled.Validate(document); (schemaErr == nil) != valid || (readErr == nil) != valid {
					t.Errorf("%q in %s: the schema says %v, and the reader %v", more, name, schemaErr, readErr)
				}
			}
		}
	}
}

func partsOfTheManual(t *testing.T) string {
	manual, err := readManual(docs)
	_, parts, found := strings.Cut(manual["disable"], ": ")
	if !found {
		t.Fatalf("the manual lists no parts to disable: %v", err)
	}
	return strings.NewReplacer("`", "", ".", "").Replace(parts)
}
