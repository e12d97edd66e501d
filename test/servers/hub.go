package servers

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol"
)

// Hub serves one model and one dataset, both called "team/model", as the Hugging Face Hub would.
// It sends large files from a second server, which refuses the token, and limits the rate of its first listing.
type Hub struct {
	URL string
	// Token is demanded of every request.
	Token string

	mutex   sync.Mutex
	commits map[string]map[string][]byte
	main    string
	limited bool
	cdn     string
}

// largeFile is the size from which a file is kept outside git.
const largeFile = 1000

// StartHub returns one with no commits.
func StartHub(tb testing.TB, host string) *Hub {
	h := &Hub{Token: "only-for-this-test", commits: map[string]map[string][]byte{}}
	mux := http.NewServeMux()
	cdn := http.NewServeMux()
	for kind, prefix := range map[string]string{"models": "", "datasets": "/datasets"} {
		mux.HandleFunc("/api/"+kind+"/team/model/revision/{revision}", h.at(h.revision))
		mux.HandleFunc("/api/"+kind+"/team/model/tree/{revision}", h.at(h.tree))
		mux.HandleFunc("/api/"+kind+"/team/model/tree/{revision}/{path...}", h.at(h.tree))
		mux.HandleFunc(prefix+"/team/model/resolve/{revision}/{path...}", h.at(h.resolve))
	}
	cdn.HandleFunc("/{commit}/{path...}", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			http.Error(w, "the token has reached the CDN", http.StatusBadRequest)
			return
		}
		_, files := h.find(r.PathValue("commit"))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(files[r.PathValue("path")]))
	})
	h.URL = Serve(tb, host, mux)
	h.cdn = Serve(tb, host, cdn)
	return h
}

// Serve returns the URL of a handler, which is served until the test ends.
func Serve(tb testing.TB, host string, handler http.Handler) string {
	server := &httptest.Server{Listener: Listen(host), Config: &http.Server{Handler: handler}}
	server.Start()
	tb.Cleanup(server.Close)
	return server.URL
}

// Push makes a commit, and points main at it.
func (h *Hub) Push(files map[string][]byte) (commit string) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.main = fmt.Sprintf("%040x", len(h.commits)+1)
	h.commits[h.main] = files
	return h.main
}

func (h *Hub) find(revision string) (string, map[string][]byte) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if revision == "main" || revision == "refs/pr/1" {
		revision = h.main
	}
	return revision, h.commits[revision]
}

func (h *Hub) at(serve func(w http.ResponseWriter, r *http.Request, commit string, files map[string][]byte)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch commit, files := h.find(r.PathValue("revision")); {
		case r.Header.Get("Authorization") != "Bearer "+h.Token:
			w.WriteHeader(http.StatusUnauthorized)
		case files == nil:
			w.Header().Set("X-Error-Code", "RevisionNotFound")
			w.WriteHeader(http.StatusNotFound)
		default:
			serve(w, r, commit, files)
		}
	}
}

func (*Hub) revision(w http.ResponseWriter, _ *http.Request, commit string, files map[string][]byte) {
	var siblings []map[string]string
	for name := range files {
		siblings = append(siblings, map[string]string{"rfilename": name})
	}
	fmt.Fprintf(w, `{"id": "team/model", "sha": %q, "siblings": %s}`, commit, protocol.Encode(siblings))
}

func gitName(data []byte) string {
	return fmt.Sprintf("%x", sha1.Sum(append(fmt.Appendf(nil, "blob %d\x00", len(data)), data...)))
}

func (h *Hub) tree(w http.ResponseWriter, r *http.Request, _ string, files map[string][]byte) {
	const pageSize = 2
	start, _ := strconv.Atoi(r.FormValue("cursor"))
	h.mutex.Lock()
	limit := start > 0 && !h.limited
	h.limited = h.limited || limit
	h.mutex.Unlock()
	if limit {
		w.Header().Set("RateLimit", `"api";r=0;t=1`)
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		rest, inside := strings.CutPrefix(name, strings.TrimPrefix(r.PathValue("path")+"/", "/"))
		data := files[name]
		more := ""
		if folder, _, deeper := strings.Cut(rest, "/"); inside && deeper && !strings.EqualFold(r.FormValue("recursive"), "true") {
			entries = append(entries, fmt.Sprintf(`{"type": "directory", "oid": "0", "path": %q}`, path.Join(r.PathValue("path"), folder)))
		} else if inside {
			if len(data) >= largeFile {
				more = fmt.Sprintf(`, "lfs": {"oid": "%x", "size": %d, "pointerSize": 130}`, sha256.Sum256(data), len(data))
				data = nil
			}
			entries = append(entries, fmt.Sprintf(`{"type": "file", "path": %q, "size": %d, "oid": %q%s}`, name, len(files[name]), gitName(data), more))
		}
	}
	if len(entries) == 0 {
		w.Header().Set("X-Error-Code", "EntryNotFound")
		w.WriteHeader(http.StatusNotFound)
		return
	}
	if start+pageSize < len(entries) {
		w.Header().Set("Link", fmt.Sprintf(`<%s%s?recursive=%s&cursor=%d>; rel="next"`, h.URL, r.URL.EscapedPath(), r.FormValue("recursive"), start+pageSize))
	}
	fmt.Fprintf(w, "[%s]", strings.Join(entries[start:min(start+pageSize, len(entries))], ","))
}

// resolve damages a file whose name says so.
func (h *Hub) resolve(w http.ResponseWriter, r *http.Request, commit string, files map[string][]byte) {
	name := r.PathValue("path")
	data := files[name]
	w.Header().Set("X-Repo-Commit", commit)
	if strings.Contains(name, "damaged") {
		data = bytes.Repeat([]byte("?"), len(data))
	} else if len(data) >= largeFile {
		w.Header().Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
		w.Header().Set("X-Linked-Size", strconv.Itoa(len(data)))
		// Another name for the host, since clients may compare names and not ports.
		http.Redirect(w, r, strings.Replace(h.cdn, "127.0.0.1", "localhost", 1)+(&url.URL{Path: "/" + commit + "/" + name}).EscapedPath(), http.StatusFound)
		return
	}
	w.Header().Set("ETag", `"`+gitName(data)+`"`)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
}
