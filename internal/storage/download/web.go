package download

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/store"
)

// Web reads from HTTP servers. The zero value has no credentials.
type Web struct {
	// Token is sent to Origin, a scheme and a host, and to no server that this redirects to.
	Token, Origin string
}

// transport speaks HTTP/1.1, under which each span has a connection, and a share of the bandwidth, of its own.
// A .tgz that a server calls gzip-encoded must arrive as it is, or its checksum fails.
var transport = &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true, MaxIdleConnsPerHost: 4 * Streams, IdleConnTimeout: time.Minute, TLSNextProto: map[string]func(string, *tls.Conn) http.RoundTripper{}}

// RoundTrip is called for each step of a redirection.
func (w Web) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Del("Referer") // it would hand a signed URL to the next host
	if w.Token != "" && strings.EqualFold(req.URL.Scheme+"://"+req.URL.Host, w.Origin) {
		req.Header.Set("Authorization", "Bearer "+w.Token)
	}
	return transport.RoundTrip(req)
}

// StatusError is an answer that is no success.
type StatusError struct {
	URL, Status string
	Code        int
	Header      http.Header
}

func (e *StatusError) Error() string { return location.Redact(e.URL) + " answered " + e.Status }

// rateLimit finds the seconds until a quota is renewed.
var rateLimit = regexp.MustCompile(`;\s*t=(\d+)`)

// Get makes one request, for some bytes as the header Range takes them, or for all. Its errors are marked for retry.Do.
func (w Web) Get(ctx context.Context, address, bytes string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, http.NoBody)
	if err != nil {
		return nil, retry.Permanent(err)
	}
	if bytes != "" {
		req.Header.Set("Range", "bytes="+bytes)
	}
	response, err := (&http.Client{Transport: w, CheckRedirect: func(_ *http.Request, earlier []*http.Request) error {
		if len(earlier) >= 10 {
			return retry.Permanent(errors.New("too many redirects"))
		}
		return nil
	}}).Do(req)
	if err != nil || response.StatusCode == http.StatusOK || response.StatusCode == http.StatusPartialContent {
		return response, err
	}
	response.Body.Close()
	err = &StatusError{address, response.Status, response.StatusCode, response.Header}
	wait := response.Header.Get("Retry-After")
	if found := rateLimit.FindStringSubmatch(response.Header.Get("RateLimit")); found != nil && wait == "" && response.StatusCode == http.StatusTooManyRequests {
		wait = found[1]
	}
	if seconds, _ := strconv.ParseUint(wait, 10, 16); seconds > 0 {
		err = retry.After(time.Duration(seconds)*time.Second, err)
	}
	return nil, retry.ForStatus(response.StatusCode, err)
}

// Source returns the means to read a URL in spans.
//
//nolint:bodyclose // the caller closes the content
func (w Web) Source(address string) store.Source {
	// Later spans go straight to where the first was sent, for as long as that URL's signature lasts.
	var last atomic.Pointer[string]
	last.Store(&address)
	return func(ctx context.Context, span store.Span) (store.Content, error) {
		bytes := rangeOf(span)
		direct := *last.Load()
		response, err := w.Get(ctx, direct, bytes)
		if retry.IsPermanent(err) && direct != address {
			response, err = w.Get(ctx, address, bytes)
		}
		// An empty file has no byte 0, and one that has shrunk may not have this one.
		if refusal, refused := errors.AsType[*StatusError](err); refused && refusal.Code == http.StatusRequestedRangeNotSatisfiable {
			response, err = w.Get(ctx, address, "")
		}
		if err != nil {
			return store.Content{}, err
		}
		last.Store(new(response.Request.URL.String()))
		return contentOf(response, span)
	}
}

// rangeOf bounds an opening, since the Hub refuses to send all of a very large file at once.
func rangeOf(span store.Span) string {
	switch {
	case span.Opening:
		return fmt.Sprint("0-", maxSpan-1)
	case span.Length > 0:
		return fmt.Sprint(span.Offset, "-", span.Offset+span.Length-1)
	case span.Offset > 0:
		return fmt.Sprint(span.Offset, "-")
	}
	return ""
}

func contentOf(response *http.Response, span store.Span) (store.Content, error) {
	content := store.Content{ReadCloser: response.Body, Size: response.ContentLength, Version: store.Version(cmp.Or(response.Header.Get("ETag"), response.Header.Get("Last-Modified")))}
	// Some servers answer a request for everything in the plain way, and take ranges all the same.
	content.Spans = span.Offset+span.Length == 0 && response.Header.Get("Accept-Ranges") == "bytes"
	if response.StatusCode == http.StatusPartialContent {
		var first, last int64
		_, err := fmt.Sscanf(strings.Replace(response.Header.Get("Content-Range"), "/*", "/-1", 1), "bytes %d-%d/%d", &first, &last, &content.Size)
		content.Spans = true
		content.Partial = span.Opening && last+1 != content.Size
		if err != nil || first != span.Offset {
			response.Body.Close()
			return content, retry.Permanent(fmt.Errorf("the server sent the range %q in place of the one from byte %d", response.Header.Get("Content-Range"), span.Offset))
		}
	}
	// A weak tag does not promise the same bytes.
	content.Spans = content.Spans && !strings.HasPrefix(string(content.Version), "W/")
	return content, nil
}
