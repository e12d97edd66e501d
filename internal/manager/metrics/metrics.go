// Package metrics defines what the manager reports to Prometheus.
package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record"
)

// The results of a save.
const (
	Saved         = "saved"
	NothingToSave = "nothing"
	SaveFailed    = "failed"
)

// Metrics is every metric that jobwire adds to controller-runtime's.
type Metrics struct {
	admissions *prometheus.CounterVec
	latency    *prometheus.HistogramVec
	// Waiting is by reason.
	Waiting  *prometheus.GaugeVec
	Ungating prometheus.Histogram
	// Saves is by result.
	Saves *prometheus.CounterVec
	// Restarts is by cause.
	Restarts *prometheus.CounterVec
	// NodeFailures is by node, and Moves by node and cause.
	NodeFailures, Moves *prometheus.CounterVec
	// Checkpoints has the ages of the live jobs' checkpoints.
	Checkpoints *PerJob[time.Time]
	// Histories has each job's seconds, by their use. It is no counter, since a failure turns useful seconds into redone ones.
	Histories *PerJob[record.Run]
}

// New registers the metrics.
func New(registry prometheus.Registerer, certificateExpiry func() time.Time) *Metrics {
	with := promauto.With(registry)
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "jobwire_certificate_expiry_timestamp_seconds", Help: "When the certificate that this replica serves expires.",
	}, func() float64 { return float64(max(certificateExpiry().Unix(), 0)) })
	checkpoints := newPerJob("jobwire_checkpoint_age_seconds", "Time since a live job's newest generation, or since its attempt began if that is later.", nil, age)
	histories := newPerJob("jobwire_job_seconds", "A job's time by what it was spent on, as in jobwire history.", []string{"cause"}, secondsByUse)
	registry.MustRegister(checkpoints, histories)
	m := &Metrics{
		Checkpoints: checkpoints,
		Histories:   histories,
		admissions: with.NewCounterVec(prometheus.CounterOpts{
			Name: "jobwire_admissions_total", Help: "Admission reviews, by webhook and result.",
		}, []string{"webhook", "result"}),
		latency: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "jobwire_admission_duration_seconds", Help: "Time spent on an admission review.", Buckets: prometheus.ExponentialBuckets(0.0001, 3, 10),
		}, []string{"webhook"}),
		Waiting: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "jobwire_held_pods", Help: "Pods that are held or at a barrier, by reason.",
		}, []string{"reason"}),
		Ungating: with.NewHistogram(prometheus.HistogramOpts{
			Name: "jobwire_release_duration_seconds", Help: "Time from a pod's creation, known to the second, until it has its rank.", Buckets: prometheus.ExponentialBuckets(1, 2, 12),
		}),
		Saves: with.NewCounterVec(prometheus.CounterOpts{
			Name: "jobwire_saves_total", Help: "Pods whose saving has ended, by result.",
		}, []string{"result"}),
		Restarts: with.NewCounterVec(prometheus.CounterOpts{
			Name: "jobwire_restarts_total", Help: "Attempts that ended and were followed by another, by cause.",
		}, []string{"cause"}),
		NodeFailures: with.NewCounterVec(prometheus.CounterOpts{
			Name: "jobwire_node_failures_total", Help: "Attempts that failed, by the node on which the failure began.",
		}, []string{"node"}),
		Moves: with.NewCounterVec(prometheus.CounterOpts{
			Name: "jobwire_moves_total", Help: "Times that a job's members left a node, by node and cause.",
		}, []string{"node", "cause"}),
	}
	m.startAtZero()
	return m
}

// startAtZero makes each series before its first event. Prometheus sees no increase in one that it first finds at 1, so an alert would miss that event.
// Nodes are not known beforehand, and the dashboard's queries allow for that.
func (m *Metrics) startAtZero() {
	for _, result := range []string{Saved, NothingToSave, SaveFailed} {
		m.Saves.WithLabelValues(result)
	}
	for _, kind := range protocol.CauseKinds {
		m.Restarts.WithLabelValues(string(kind))
	}
}

// Admission returns the observer of one webhook.
func (m *Metrics) Admission(webhook string) func(result string, took time.Duration) {
	latency := m.latency.WithLabelValues(webhook)
	for _, result := range []string{"allowed", "refused", "malformed"} {
		m.admissions.WithLabelValues(webhook, result) // as in startAtZero
	}
	return func(result string, took time.Duration) {
		m.admissions.WithLabelValues(webhook, result).Inc()
		latency.Observe(took.Seconds())
	}
}
