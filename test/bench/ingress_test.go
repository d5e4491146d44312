//go:build bench && linux

package bench

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/ingresstest"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// ingressFigures are those of one number of routes. Their peer is Traefik.
type ingressFigures struct {
	requests, memory figure
	newRoute         string
}

func ingressWith(routes string) ingressFigures {
	return ingressFigures{figure{name: "ingressRequests" + routes, unit: "requests/s", atLeast: 0.9}, figure{name: "ingressMemory" + routes, unit: "MB", atMost: 0.5}, "newRoute" + routes}
}

var fewRoutes, manyRoutes = ingressWith(""), ingressWith("1000")

// Both proxies serve the same Ingresses on the same node, and are called at their own ports. Traefik has none of the logs and metrics that its chart turns on.
func TestIngress(t *testing.T) {
	overlay := t.TempDir()
	traefik, err := os.ReadFile(labtest.Need(t, "NODEINIT_TRAEFIK"))
	labtest.Must(t, err)
	labtest.Must(t, os.MkdirAll(filepath.Join(overlay, "usr/bin"), 0o755))
	labtest.Must(t, os.WriteFile(filepath.Join(overlay, "usr/bin/traefik"), traefik, 0o755))
	c := labtest.Up(t, "1", labtest.Set("controlPlanes=1"), labtest.Overlay(overlay))
	ingresstest.StartApp(t, c)
	kubeconfig, err := os.ReadFile(c.Kubeconfig())
	labtest.Must(t, err)
	c.ExecInput("n1", string(kubeconfig), "sh", "-c", "cat >/run/traefik.kubeconfig")
	c.Exec("n1", "systemd-run", "--unit=traefik", "--setenv=KUBECONFIG=/run/traefik.kubeconfig", "traefik", "--global.checknewversion=false", "--global.sendanonymoususage=false",
		"--entrypoints.web.address=:8000", "--providers.kubernetesingress.ingressclass=nodeinit")
	urls := map[side]string{ours: "http://" + lab.VIP + ":9600", peer: "http://" + lab.VIP + ":8000"}

	config := c.RESTConfig()
	api, err := rest.HTTPClientFor(config)
	labtest.Must(t, err)
	create := func(name string) {
		text, err := yaml.Marshal(networkingv1.Ingress{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"kubernetes.io/ingress.class": "nodeinit"}},
			Spec: networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{{Host: name + ".example.net", IngressRuleValue: networkingv1.IngressRuleValue{HTTP: &networkingv1.HTTPIngressRuleValue{
				Paths: []networkingv1.HTTPIngressPath{{Path: "/", PathType: new(networkingv1.PathTypePrefix), Backend: networkingv1.IngressBackend{
					Service: &networkingv1.IngressServiceBackend{Name: "photos", Port: networkingv1.ServiceBackendPort{Number: 80}},
				}}},
			}}}}},
		})
		labtest.Must(t, err)
		response, err := api.Post(config.Host+"/apis/networking.k8s.io/v1/namespaces/default/ingresses", "application/yaml", strings.NewReader(string(text)))
		labtest.Must(t, err)
		defer response.Body.Close()
		labtest.Equal(t, "the API's answer", response.StatusCode, http.StatusCreated)
	}
	client := &http.Client{Timeout: time.Second, Transport: &http.Transport{DialContext: c.Lab.DialContext, DisableKeepAlives: true}}
	// route creates an Ingress, and returns the seconds until each proxy serves it.
	route := func(name string) map[side]float64 {
		var mu sync.Mutex
		var waiting sync.WaitGroup
		took, began := map[side]float64{}, time.Now()
		create(name)
		for s, url := range urls {
			waiting.Go(func() {
				request, _ := http.NewRequest(http.MethodGet, url, nil)
				for request.Host = name + ".example.net"; time.Since(began) < c.Timeout; time.Sleep(10 * time.Millisecond) {
					if response, err := client.Do(request); err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK {
						mu.Lock()
						defer mu.Unlock()
						took[s] = time.Since(began).Seconds()
						return
					}
				}
			})
		}
		waiting.Wait()
		labtest.Equal(t, "the proxies that serve "+name, len(took), 2)
		return took
	}
	resident := func(unit string) float64 {
		kibibytes, err := strconv.ParseFloat(c.Exec("n1", "sh", "-c", "grep -Po 'VmRSS:\\s*\\K\\d+' /proc/$(systemctl show -P MainPID "+unit+")/status"), 64)
		labtest.Must(t, err)
		return kibibytes * 1024 / megabyte
	}
	daemon := resident("nodeinit")

	measure := func(figures ingressFigures, prefix string) {
		for i := range 5 {
			took := route(fmt.Sprint(prefix, i))
			record(t, figure{name: figures.newRoute, unit: "s", atMost: 1}, ours, took[ours])
			record(t, figure{name: figures.newRoute + ".traefik", unit: "s"}, ours, took[peer])
			for _, s := range []side{ours, peer} {
				said := c.Exec(lab.Client, "wrk", "--threads=1", "--connections=32", "--duration=4s", "--header=Host: "+prefix+"0.example.net", urls[s])
				rate := regexp.MustCompile(`Requests/sec: +(\S+)`).FindStringSubmatch(said)
				if rate == nil || strings.Contains(said, "Non-2xx") || strings.Contains(said, "errors") {
					t.Fatal(said)
				}
				perSecond, _ := strconv.ParseFloat(rate[1], 64)
				record(t, figures.requests, s, perSecond)
			}
			// Traefik is its own controller, so ours has what the daemon has grown by.
			grown := max(0, resident("nodeinit")-daemon)
			record(t, figure{name: figures.memory.name + ".daemon", unit: "MB"}, ours, grown)
			record(t, figures.memory, ours, resident("nodeinit-proxy")+grown)
			record(t, figures.memory, peer, resident("traefik"))
		}
	}
	route("first")
	measure(fewRoutes, "few")
	for i := range 1000 {
		create(fmt.Sprint("filler", i))
	}
	route("last")
	c.WaitKubectl(lab.VIP, "get", "ingress", "last", "-o", "jsonpath={.status.loadBalancer.ingress[*].ip}")
	measure(manyRoutes, "many")
}

// The definitions of the Gateway API are there whether or not anything uses them.
func TestIngressUnused(t *testing.T) {
	held := func(options ...labtest.Option) (bytes float64) {
		t.Run("", func(t *testing.T) {
			c := labtest.Up(t, "1", append(options, labtest.Set("controlPlanes=1"))...)
			time.Sleep(100 * time.Second) // The garbage of the start is given back slowly.
			bytes = sampled(func() process {
				kibibytes, err := strconv.ParseFloat(c.Exec("n1", "sh", "-c", `for unit in kube-apiserver kube-controller-manager nodeinit nodeinit-addons nodeinit-etcd; do
					sum=$((sum + $(grep -Po 'RssAnon:\s*\K\d+' /proc/$(systemctl show -P MainPID $unit)/status))); done; echo $sum`), 64)
				labtest.Must(t, err)
				return process{anonymous: kibibytes * 1024}
			})[0].anonymous
			t.Logf("they hold %.0f MB", bytes/megabyte)
		})
		return bytes
	}
	record(t, figure{name: "ingressMemory.unused", unit: "MB"}, ours, (held()-held(labtest.Set("disable=[ingress]")))/megabyte)
}
