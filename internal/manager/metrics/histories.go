package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"jobwire.io/jobwire/internal/history"
	"jobwire.io/jobwire/internal/record"
)

// Histories is a gauge of each job's seconds, by their use. It is no counter, since a failure turns useful seconds into redone ones.
type Histories struct {
	description *prometheus.Desc
	runs        sync.Map
}

var _ prometheus.Collector = (*Histories)(nil)

// Set records a job's run. With nil it removes the job from the gauge.
func (h *Histories) Set(job types.NamespacedName, run *record.Run) {
	if run == nil {
		h.runs.Delete(job)
	} else {
		h.runs.Store(job, run)
	}
}

// Describe is for prometheus.Collector.
func (h *Histories) Describe(to chan<- *prometheus.Desc) { to <- h.description }

// Collect is for prometheus.Collector.
func (h *Histories) Collect(to chan<- prometheus.Metric) {
	for key, run := range h.runs.Range {
		job := key.(types.NamespacedName)
		for use, seconds := range history.Of(*run.(*record.Run), time.Now()).Seconds {
			to <- prometheus.MustNewConstMetric(h.description, prometheus.GaugeValue, seconds, job.Namespace, job.Name, string(use))
		}
	}
}
