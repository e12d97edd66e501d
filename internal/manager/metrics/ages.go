package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
)

// Ages is a gauge of the time since a moment, for each job that has one.
type Ages struct {
	description *prometheus.Desc
	moments     sync.Map
}

var _ prometheus.Collector = (*Ages)(nil)

// Set records a job's time. The zero time removes the job from the gauge.
func (a *Ages) Set(job types.NamespacedName, moment time.Time) {
	if moment.IsZero() {
		a.moments.Delete(job)
	} else {
		a.moments.Store(job, moment)
	}
}

// Describe is for prometheus.Collector.
func (a *Ages) Describe(to chan<- *prometheus.Desc) { to <- a.description }

// Collect is for prometheus.Collector.
func (a *Ages) Collect(to chan<- prometheus.Metric) {
	for key, moment := range a.moments.Range {
		job := key.(types.NamespacedName)
		to <- prometheus.MustNewConstMetric(a.description, prometheus.GaugeValue, time.Since(moment.(time.Time)).Seconds(), job.Namespace, job.Name)
	}
}
