package metrics_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"jobwire.io/jobwire/internal/manager/metrics"
)

// The alert JobwireSavesFailing and the dashboard take the increase of these, which needs a sample from before the first event.
func TestCountersAreScrapedBeforeTheirFirstEvent(t *testing.T) {
	registry := prometheus.NewRegistry()
	metrics.New(registry, time.Now).Admission("pods")
	page := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	for _, series := range []string{
		`jobwire_saves_total{result="failed"}`,
		`jobwire_restarts_total{cause="exited"}`,
		`jobwire_restarts_total{cause="rollback"}`,
		`jobwire_admissions_total{result="refused",webhook="pods"}`,
	} {
		if !strings.Contains(page.Body.String(), "\n"+series+" 0\n") {
			t.Errorf("there is no %s at zero", series)
		}
	}
}
