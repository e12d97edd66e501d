package bucket

import "net/http"

// idleConnections keeps a connection for each request that may be under way.
const idleConnections = 64

// Tune gives each request a connection of its own, and so its own share of the bandwidth. HTTP/2 would put all on one.
func Tune(t *http.Transport) {
	t.Protocols = new(http.Protocols)
	t.Protocols.SetHTTP1(true)
	t.MaxIdleConnsPerHost = idleConnections
	if t.TLSClientConfig != nil {
		t.TLSClientConfig.NextProtos = nil
	}
}
