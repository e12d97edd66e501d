package servers

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Refuse answers as S3 does.
func Refuse(w http.ResponseWriter, r *http.Request, status int, code, message string) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
}

const generationCondition = "ifGenerationMatch"

func hasCondition(r *http.Request) bool {
	return r.Header.Get("If-Match")+r.Header.Get("If-None-Match") != "" || r.URL.Query().Has(generationCondition)
}

func setParameter(r *http.Request, name string, values ...string) {
	query := r.URL.Query()
	query[name] = values
	r.URL.RawQuery = query.Encode()
}

// MatchesOnlyBareETags is older Ceph.
func MatchesOnlyBareETags(w http.ResponseWriter, r *http.Request, store http.Handler) {
	if strings.HasPrefix(r.Header.Get("If-Match"), `"`) {
		Refuse(w, r, http.StatusPreconditionFailed, "PreconditionFailed", "")
		return
	}
	store.ServeHTTP(w, r)
}

// RefusesConditions answers each request that has one with an error.
func RefusesConditions(status int, code, message string) Quirk {
	return func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if hasCondition(r) {
			Refuse(w, r, status, code, message)
			return
		}
		store.ServeHTTP(w, r)
	}
}

// IgnoresConditions writes whatever they say.
func IgnoresConditions(w http.ResponseWriter, r *http.Request, store http.Handler) {
	r.Header.Del("If-Match")
	r.Header.Del("If-None-Match")
	setParameter(r, generationCondition)
	store.ServeHTTP(w, r)
}

// firstOfEachKind plays a quirk for the first request with each method and set of parameters, with and without a condition.
func firstOfEachKind(quirk Quirk) Quirk {
	var seen sync.Map
	return func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		kind := fmt.Sprint(r.Method, slices.Sorted(maps.Keys(r.URL.Query())), hasCondition(r), r.Header.Get("X-Amz-Copy-Source") != "")
		if _, again := seen.LoadOrStore(kind, true); again || r.Method == http.MethodHead {
			store.ServeHTTP(w, r)
			return
		}
		quirk(w, r, store)
	}
}

// Throttles refuses some requests for the moment.
func Throttles() Quirk {
	return firstOfEachKind(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After-Ms", "10")
		Refuse(w, r, http.StatusServiceUnavailable, "SlowDown", "")
	})
}

// LosesReplies lets some requests have their effect, and then cuts the connection.
func LosesReplies() Quirk {
	return firstOfEachKind(func(_ http.ResponseWriter, r *http.Request, store http.Handler) {
		store.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	})
}

func isListing(r *http.Request) bool {
	return r.URL.Query().Has("list-type") || r.URL.Query().Get("comp") == "list" || (r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/o"))
}

// GivesShortPages lists two objects at a time.
func GivesShortPages(w http.ResponseWriter, r *http.Request, store http.Handler) {
	switch {
	case !isListing(r):
	case r.URL.Query().Has("list-type"):
		setParameter(r, "max-keys", "2")
	case r.URL.Query().Has("comp"):
		setParameter(r, "maxresults", "2")
	default:
		setParameter(r, "maxResults", "2")
	}
	store.ServeHTTP(w, r)
}

// EditsListings takes whatever matches a pattern out of each page.
func EditsListings(pattern string, quirk Quirk) Quirk {
	unwanted := regexp.MustCompile(pattern)
	return func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if !isListing(r) {
			quirk(w, r, store)
			return
		}
		page := httptest.NewRecorder()
		quirk(page, r, store)
		w.WriteHeader(page.Code)
		_, _ = io.Copy(w, bytes.NewReader(unwanted.ReplaceAll(page.Body.Bytes(), nil)))
	}
}

// NoQuirk passes everything on.
func NoQuirk(w http.ResponseWriter, r *http.Request, store http.Handler) { store.ServeHTTP(w, r) }

// ReportsAPlaceForARegion is Cloudflare R2, which takes only the region auto.
func ReportsAPlaceForARegion(w http.ResponseWriter, r *http.Request, store http.Handler) {
	w.Header().Set("X-Amz-Bucket-Region", "ENAM")
	if !strings.Contains(r.Header.Get("Authorization"), "/auto/s3/") {
		Refuse(w, r, http.StatusBadRequest, "InvalidRegionName", "")
		return
	}
	store.ServeHTTP(w, r)
}

// ListsOnlyFolders is a directory bucket.
func ListsOnlyFolders(w http.ResponseWriter, r *http.Request, store http.Handler) {
	if prefix := r.URL.Query().Get("prefix"); prefix != "" && !strings.HasSuffix(prefix, "/") {
		Refuse(w, r, http.StatusBadRequest, "InvalidRequest", "a prefix must end in the delimiter")
		return
	}
	store.ServeHTTP(w, r)
}

// DemandsMD5 is a bucket with Object Lock, on a store that knows no newer checksums.
func DemandsMD5(w http.ResponseWriter, r *http.Request, store http.Handler) {
	writes := (r.Method == http.MethodPut && r.Header.Get("X-Amz-Copy-Source") == "") || r.URL.Query().Has("delete")
	if writes && r.Header.Get("Content-Md5") == "" {
		Refuse(w, r, http.StatusBadRequest, "InvalidRequest", "Content-MD5 is required with Object Lock")
		return
	}
	store.ServeHTTP(w, r)
}

// IsCloudStoragesS3Endpoint changes Accept-Encoding before it checks a signature, and deletes no batches.
func IsCloudStoragesS3Endpoint(w http.ResponseWriter, r *http.Request, store http.Handler) {
	switch {
	case strings.Contains(r.Header.Get("Authorization"), "accept-encoding"):
		Refuse(w, r, http.StatusForbidden, "SignatureDoesNotMatch", "")
	case r.URL.Query().Has("delete"):
		Refuse(w, r, http.StatusBadRequest, "NotImplemented", "")
	default:
		store.ServeHTTP(w, r)
	}
}
