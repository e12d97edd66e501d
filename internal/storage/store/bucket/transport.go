package bucket

import (
	"net/http"

	"jobwire.io/jobwire/internal/storage/store"
)

// Tune gives each request a connection of its own, and so its own share of the bandwidth. HTTP/2 would put all on one.
func Tune(t *http.Transport) {
	t.Protocols = new(http.Protocols)
	t.Protocols.SetHTTP1(true)
	t.MaxIdleConnsPerHost = store.MaxStreams
	t.MaxIdleConns = store.MaxStreams
	if t.TLSClientConfig != nil {
		t.TLSClientConfig.NextProtos = nil
	}
}
