//go:build bench

package dashboard

import (
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"

	"github.com/nodeinit/nodeinit/test/browsertest"
)

// BenchmarkTwoHundredMachines times the overview in Chromium, with a day of history for each machine.
func BenchmarkTwoHundredMachines(b *testing.B) {
	d := New(b.Context(), Options{Cluster: newFake("n", 200)})
	server := httptest.NewServer(d)
	defer server.Close()
	base, _ := d.Paths()
	browser := browsertest.Start(b)
	var loads, updates []float64
	number := func(expression string) float64 {
		value, _ := strconv.ParseFloat(browser.Eval(expression), 64) // It is a number.
		return value
	}
	for b.Loop() {
		browser.Open(server.URL + base)
		loads = append(loads, number(`new Promise(drawn => requestAnimationFrame(() => setTimeout(() => drawn(performance.now()))))`))
		// Every plot differs, which is the most that an update can bring.
		updates = append(updates, number(`import("./assets/morph.js").then(async ({morph}) => {
			const began = performance.now(), text = await (await fetch(location.href)).text();
			morph(document.getElementById("page"), new DOMParser().parseFromString(text.replaceAll("M-9 ", "M-8 "), "text/html").getElementById("page"));
			await new Promise(drawn => requestAnimationFrame(() => setTimeout(drawn)));
			return performance.now() - began;
		})`))
	}
	slices.Sort(loads)
	slices.Sort(updates)
	b.ReportMetric(loads[len(loads)/2], "ms/load")
	b.ReportMetric(updates[len(updates)/2], "ms/update")
}
