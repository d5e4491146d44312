package failover

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

func parse[T any](t *testing.T, text string) (parsed T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &parsed); err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestWhichPodsMoveEarly(t *testing.T) {
	const (
		admitted = "tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]\n"
		plain    = "{}"
	)
	for name, test := range map[string]struct{ pod, template, want string }{
		"a Deployment's":               {admitted, plain, ""},
		"no controller":                {admitted, "", "not a Deployment's"},
		"the default, written out":     {admitted, admitted, "toleration"},
		"every toleration":             {"tolerations: [{operator: Exists}]", "tolerations: [{operator: Exists}]", "toleration"},
		"another default":              {strings.Replace(admitted, "300", "900", 1), plain, "toleration"},
		"a toleration of another key":  {admitted, "tolerations: [{key: gpu, operator: Exists}]", ""},
		"a node's name":                {admitted, "nodeName: a", "names its node"},
		"a device":                     {admitted + "resourceClaims: [{name: gpu}]", plain, "device"},
		"its own files":                {admitted + "volumes: [{name: a, emptyDir: {}}, {name: b, projected: {}}, {name: c, secret: {}}, {name: d, configMap: {}}]", plain, ""},
		"a claim":                      {admitted + "volumes: [{name: a, emptyDir: {}}, {name: db, persistentVolumeClaim: {claimName: db}}]", plain, "volume db"},
		"a folder of the machine":      {admitted + "volumes: [{name: db, hostPath: {path: /data}}]", plain, "volume db"},
		"a share that it writes":       {admitted + "volumes: [{name: db, nfs: {server: nas, path: /}}]", plain, "volume db"},
		"a share that it only reads":   {admitted + "volumes: [{name: db, nfs: {server: nas, path: /, readOnly: true}}]", plain, ""},
		"a volume of a driver unknown": {admitted + "volumes: [{name: db, csi: {driver: x}}]", plain, "volume db"},
	} {
		var template *corev1.PodTemplateSpec
		if test.template != "" {
			template = &corev1.PodTemplateSpec{Spec: parse[corev1.PodSpec](t, test.template)}
		}
		if got := obstacle(corev1.Pod{Spec: parse[corev1.PodSpec](t, test.pod)}, template); (got == "") != (test.want == "") || !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestWhichNodesAdmitAPod(t *testing.T) {
	nodes := parse[[]corev1.Node](t, `
- {metadata: {name: gone, labels: {usb: zigbee}}, status: &ready {conditions: [{type: Ready, status: "True"}]}}
- {metadata: {name: plain}, status: *ready}
- {metadata: {name: shy}, spec: {taints: [{key: slow, effect: PreferNoSchedule}]}, status: *ready}
- {metadata: {name: gpu}, spec: {taints: [{key: gpu, effect: NoSchedule}]}, status: *ready}
- {metadata: {name: tpu}, status: {allocatable: {example.net/tpu: 1}, conditions: [{type: Ready, status: "True"}]}}
- {metadata: {name: cordoned}, spec: {unschedulable: true}, status: *ready}
- {metadata: {name: ill}, status: {conditions: [{type: Ready, status: "False"}]}}
`)
	for spec, want := range map[string]string{
		"{}": "plain shy tpu",
		"tolerations: [{key: gpu, operator: Exists}]":                          "plain shy gpu tpu",
		"containers: [{name: a, resources: {requests: {example.net/tpu: 1}}}]": "tpu",
		"nodeSelector: {usb: zigbee}":                                          "",
		"affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [shy]}]}]}}}": "shy",
	} {
		var got []string
		for _, node := range kube.HomesFor(corev1.Pod{Spec: parse[corev1.PodSpec](t, spec)}, nodes, []string{"gone"}) {
			got = append(got, node.Name)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %q", spec, got, want)
		}
	}
}

func TestAnImageNeedsItsRegistryUnlessEveryHomeHasItOrCanGetIt(t *testing.T) {
	nodes := parse[[]corev1.Node](t, `
- {metadata: {name: a, labels: &ours {kubernetes.io/os: linux, kubernetes.io/arch: arm64, `+kube.NativeLabel+`: "true"}}}
- {metadata: {name: b, labels: *ours}}
- {metadata: {name: gone, labels: *ours}}
`)
	const everywhere, somewhere = "docker.io/library/nginx:latest", "example.net/app:1"
	nodes[0].Annotations = map[string]string{platform.HoldingsAnnotation: platform.Holdings{everywhere: platform.Ours, somewhere: platform.Ours}.Encode()}
	nodes[1].Annotations = map[string]string{platform.HoldingsAnnotation: platform.Holdings{everywhere: platform.Ours}.Encode()}
	shared := func(name string, kind platform.Platform, holder string) wire.SharedImage {
		return wire.SharedImage{ImageRecord: wire.ImageRecord{Name: name}, Holders: map[platform.Platform][]string{kind: {holder}}}
	}
	images := imagesAtHand(nodes, []wire.SharedImage{
		shared("example.net/shared:1", "linux/arm64", "a"), shared("example.net/lost:1", "linux/arm64", "gone"), shared("example.net/pc:1", "linux/amd64", "a"),
	}, []string{"gone"})
	pod := corev1.Pod{Spec: parse[corev1.PodSpec](t, `
initContainers: [{name: first, image: "example.net/app:1"}]
containers:
  - {name: held, image: nginx, imagePullPolicy: IfNotPresent}
  - {name: always, image: nginx, imagePullPolicy: Always}
  - {name: ours, image: "nodeinit.internal/toolbox:stable"}
  - {name: shared, image: "example.net/shared:1", imagePullPolicy: Always}
  - {name: never, image: "example.net/shared:1", imagePullPolicy: Never}
  - {name: lost, image: "example.net/lost:1"}
  - {name: pc, image: "example.net/pc:1"}
`)}
	var got []string
	for _, c := range images.toPull(pod, nodes[:2]) {
		got = append(got, c.Name)
	}
	if strings.Join(got, " ") != "first always never lost pc" {
		t.Errorf("got %v", got)
	}
}
