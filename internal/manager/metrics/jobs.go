package metrics

import (
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/record"
	"jobwire.io/jobwire/internal/record/history"
)

// PerJob is a gauge that grows with time. It keeps a state for each job, and works the values out when it is scraped.
type PerJob[State any] struct {
	description *prometheus.Desc
	measure     func(*State) []sample

	mutex  sync.Mutex
	states map[types.NamespacedName]*State
}

var _ prometheus.Collector = (*PerJob[time.Time])(nil)

// sample is one value of a job, with its labels besides the job's own.
type sample struct {
	value  float64
	labels []string
}

func newPerJob[State any](name, help string, labels []string, measure func(*State) []sample) *PerJob[State] {
	return &PerJob[State]{
		description: prometheus.NewDesc(name, help, append([]string{"job_namespace", "job_name"}, labels...), nil),
		measure:     measure,
		states:      map[types.NamespacedName]*State{},
	}
}

// Set records a job's state. With nil it removes the job from the gauge.
func (g *PerJob[State]) Set(job types.NamespacedName, state *State) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if state == nil {
		delete(g.states, job)
	} else {
		g.states[job] = state
	}
}

// Describe is for prometheus.Collector.
func (g *PerJob[State]) Describe(to chan<- *prometheus.Desc) { to <- g.description }

// Collect is for prometheus.Collector.
func (g *PerJob[State]) Collect(to chan<- prometheus.Metric) {
	g.mutex.Lock()
	states := maps.Clone(g.states)
	g.mutex.Unlock()
	for job, state := range states {
		for _, s := range g.measure(state) {
			to <- prometheus.MustNewConstMetric(g.description, prometheus.GaugeValue, s.value, append([]string{job.Namespace, job.Name}, s.labels...)...)
		}
	}
}

func age(moment *time.Time) []sample { return []sample{{value: time.Since(*moment).Seconds()}} }

func secondsByUse(run *record.Run) (samples []sample) {
	for use, seconds := range history.Of(*run, time.Now()).Seconds {
		samples = append(samples, sample{value: seconds, labels: []string{string(use)}})
	}
	return samples
}
