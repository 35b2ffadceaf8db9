package worker

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// metrics counts what this process has done.
type metrics struct {
	registry     *prometheus.Registry
	ends, events *prometheus.CounterVec
	lost         prometheus.Counter
	wait         *prometheus.HistogramVec
	run          prometheus.Histogram
}

func newMetrics(w *Worker) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(fleetGauges{w}, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	buckets := prometheus.ExponentialBuckets(0.002, 3, 14)
	m := &metrics{
		registry: registry,
		ends:     with.NewCounterVec(prometheus.CounterOpts{Name: "sandtrail_jobs_total", Help: "Jobs that this worker ended."}, []string{"status"}),
		events:   with.NewCounterVec(prometheus.CounterOpts{Name: "sandtrail_security_events_total", Help: "Security events."}, []string{"type"}),
		lost:     with.NewCounter(prometheus.CounterOpts{Name: "sandtrail_attempts_lost_total", Help: "Attempts that this worker recorded as lost."}),
		wait: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "sandtrail_job_wait_seconds", Help: "Time from submission to the first start.", Buckets: buckets,
		}, []string{"priority"}),
		run: with.NewHistogram(prometheus.HistogramOpts{
			Name: "sandtrail_job_run_seconds", Help: "Time from start to committed result.", Buckets: buckets,
		}),
	}
	// A series that first appears at 1 hides that step from rate and increase.
	for _, status := range []job.Status{
		job.Succeeded, job.Failed, job.TimedOut, job.OutOfMemory, job.OutputLimit, job.CompileFailed, job.SetupFailed,
		job.Cancelled, job.Rejected, job.Error,
	} {
		m.ends.WithLabelValues(string(status))
	}
	for _, kind := range []job.SecurityEventType{job.LimitExceeded, job.PolicyRejected} {
		m.events.WithLabelValues(string(kind))
	}
	for _, priority := range []job.Priority{job.High, job.Normal, job.Low} {
		m.wait.WithLabelValues(string(priority))
	}

	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "sandtrail_worker_ready", Help: "1 while this worker takes jobs."},
		func() float64 { return succeeded(w.Ready()) })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "sandtrail_pool_idle_boxes", Help: "Boxes that wait for a job."},
		func() float64 { return float64(w.backends.stats().Idle) })
	with.NewCounterFunc(prometheus.CounterOpts{Name: "sandtrail_pool_hits_total", Help: "Jobs that found a box ready."},
		func() float64 { return float64(w.backends.stats().Hits) })
	with.NewCounterFunc(prometheus.CounterOpts{Name: "sandtrail_pool_misses_total", Help: "Jobs that waited for a box."},
		func() float64 { return float64(w.backends.stats().Misses) })
	return m
}

// Metrics gathers what this worker has counted.
func (w *Worker) Metrics() prometheus.Gatherer { return w.metrics.registry }

func (m *metrics) started(a *store.Attempt) {
	if a.Number == 1 {
		m.wait.WithLabelValues(string(a.Priority)).Observe(a.Waited.Seconds())
	}
}

func (m *metrics) ended(status job.Status, took time.Duration) {
	m.ends.WithLabelValues(string(status)).Inc()
	m.run.Observe(took.Seconds())
}

func (m *metrics) rejected() {
	m.ends.WithLabelValues(string(job.Rejected)).Inc()
	m.security(job.PolicyRejected)
}

func (m *metrics) security(kind job.SecurityEventType) { m.events.WithLabelValues(string(kind)).Inc() }
