package container

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"jobwire.io/jobwire/test/expect"
)

// A server would send an answer of this length in chunks, if it were allowed to.
func TestALongAnswerAndARefusalArriveWhole(t *testing.T) {
	long := strings.Repeat("x", 100<<10)
	for _, want := range []int{http.StatusOK, http.StatusConflict} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body := expect.Must(io.ReadAll(r.Body))
			w.WriteHeader(want)
			fmt.Fprintf(w, "%s %s %s %s", r.Method, r.URL.Path, r.Header.Get("Authorization"), body)
		}))
		t.Cleanup(server.Close)
		target := expect.Must(url.Parse(server.URL + "/v1/a"))
		status, answer, err := exchange(expect.Must(net.Dial("tcp", target.Host)), target, "token", long)
		expect.Error(t, err, "")
		expect.Equal(t, fmt.Sprint(status, " ", string(answer)), fmt.Sprint(want, " POST /v1/a Bearer token ", long))
	}
}
