package metrics

import (
	"log/slog"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// Gauge declares a metric. Anybody on the LAN can read it, so its labels hold no serial number and nothing of an application's.
type Gauge struct {
	name string
	desc *prometheus.Desc
}

// NewGauge puts "nodeinit_" before the name.
func NewGauge(name, help string, labels ...string) Gauge {
	return Gauge{name, prometheus.NewDesc("nodeinit_"+name, help, labels, nil)}
}

// Source adds its values to a scrape. It reads what is in memory, and waits for neither a disk nor the network.
type Source func(*Scrape)

// Scrape takes the values of one scrape.
type Scrape struct {
	out  chan<- prometheus.Metric
	seen map[string]bool
}

// Set gives a gauge its value. Of two with the same labels the first counts, since a pair would fail the whole scrape.
func (s *Scrape) Set(g Gauge, value float64, labels ...string) {
	key := g.name + "\x00" + strings.Join(labels, "\x00")
	if s.seen[key] {
		return
	}
	s.seen[key] = true
	metric, err := prometheus.NewConstMetric(g.desc, prometheus.GaugeValue, value, labels...)
	if err != nil {
		slog.Debug("cannot give a metric", "name", g.name, "error", err)
		return
	}
	s.out <- metric
}

// Flag gives a gauge 1 or 0.
func (s *Scrape) Flag(g Gauge, set bool, labels ...string) {
	s.Set(g, map[bool]float64{true: 1}[set], labels...)
}

// Describe implements prometheus.Collector. It sends nothing, since the set of metrics changes.
func (Source) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s Source) Collect(out chan<- prometheus.Metric) { s(&Scrape{out, map[string]bool{}}) }
