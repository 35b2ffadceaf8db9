package worker

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// scrapeTimeout is for each of Postgres and Redis, and keeps a scrape within Prometheus's usual 10 s.
const scrapeTimeout = 3 * time.Second

// fleetGauges reads the whole fleet's state at each scrape. Every worker gives the same values, so
// queries take their max.
type fleetGauges struct{ worker *Worker }

// Describe leaves the collector unchecked, which spares a query when it is registered.
func (fleetGauges) Describe(chan<- *prometheus.Desc) {}

func (f fleetGauges) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("sandtrail_"+name, help, nil, labels), prometheus.GaugeValue, value)
	}
	redisErr := f.worker.Queue.Ping(context.Background())
	gauge("redis_up", "1 if Redis answers this worker.", succeeded(redisErr), nil)

	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	status, err := f.worker.Store.Status(ctx)
	gauge("postgres_up", "1 if Postgres answers this worker. If not, the fleet's gauges are absent.", succeeded(err), nil)
	if err != nil {
		return
	}
	for _, q := range status.Queues {
		priority := prometheus.Labels{"priority": string(q.Priority)}
		gauge("queue_depth", "Jobs that wait, in the whole fleet.", float64(q.Depth), priority)
		gauge("queue_age_seconds", "Time since the oldest waiting job was submitted.", q.Age, priority)
	}
	gauge("unsealed_events", "Events that are not yet in the ledger.", float64(status.Unsealed), nil)
	gauge("sealing_lag_seconds", "Age of the oldest event that is not yet in the ledger.", status.SealingLag, nil)
	// Each worker gives only its own host, or the series would grow with the square of the fleet.
	for _, h := range status.Hosts {
		if host := (prometheus.Labels{"host": h.Name}); h.Name == f.worker.Host {
			gauge("host_slots", "Most jobs that the host runs at once.", float64(h.Slots), host)
			gauge("host_slots_used", "Jobs that the host runs.", float64(h.Running), host)
			gauge("host_memory_budget_bytes", "Most memory that the host's jobs may have, by their limits.", float64(h.Memory), host)
			gauge("host_memory_used_bytes", "Memory of the host's jobs, by their limits.", float64(h.MemoryUsed), host)
		}
	}
}

func succeeded(err error) float64 {
	if err != nil {
		return 0
	}
	return 1
}
