package inputs

import (
	"archive/tar"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/storage/result"
	"jobwire.io/jobwire/internal/storage/store/volume"
	"jobwire.io/jobwire/test/expect"
)

func sum(data string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(data))) }

// got returns the files in a folder, or else the error.
func got(root *os.Root, err error) (listing string) {
	if err != nil {
		return err.Error()
	}
	for _, entry := range expect.Must(fs.ReadDir(root.FS(), ".")) {
		listing += entry.Name() + "=" + string(expect.Must(root.ReadFile(entry.Name())))
	}
	return listing
}

func TestFromTheWeb(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", "v1")
		switch r.URL.Path {
		case "/denied":
			w.WriteHeader(http.StatusForbidden)
		case "/huge":
			w.Header().Set("Content-Length", strconv.Itoa(1<<60))
		case "/moved":
			http.Redirect(w, r, "/f", http.StatusFound)
		case "/set.tar":
			archive := tar.NewWriter(w)
			_, _ = archive.AddFS(fstest.MapFS{"inner": {Data: []byte("x")}}), archive.Close()
		default:
			fmt.Fprint(w, "data", r.Referer())
		}
	}))
	defer server.Close()
	for _, c := range []struct{ url, known, want string }{
		{"/f", "", "f=data"},
		{"/", "v0", "name=data"},
		{"/f", "v1", ""},
		{"/moved?signature=hush", "", "moved=data"},
		{"/set.tar#unpack", "", "inner=x"},
		{"/set.tar#unpack&exclude=inner", "", errNoneWanted.Error()},
		{"/huge", "", "huge: no space left on device: this needs 1.0 EiB"},
		{"/f#sha256=" + sum("other"), "", "f has the checksum " + sum("data") + ", and should have " + sum("other")},
		{"/denied?signature=hush", "", "denied: " + server.URL + "/denied?… answered 403 Forbidden"},
	} {
		root := expect.Must(os.OpenRoot(t.TempDir()))
		_, err := Input(t.Context(), expect.Must(location.ParseInput("name", server.URL+c.url)), c.known, root)
		said, _, _ := strings.Cut(got(root, err), ", and the disk has")
		expect.Equal(t, said, c.want)
	}
}

func TestFromAStore(t *testing.T) {
	from := expect.Must(volume.OpenFolder("../result/testdata/28bd219"))
	for url, want := range map[string]string{
		"train/worker-0/main":                       "log=oops\n",
		"train/worker-0/main/log#succeeded":         `#succeeded refuses it: the run ended as "failed" in pod: train-0-44444`,
		"train/launcher-0/main/latest#succeeded":    "model=weights\n",
		"train/worker-0/main/log#sha256=" + sum(""): "log was saved with the checksum " + sum("oops\n") + ", and should have " + sum(""),
		"train#unpack":                              "pvc://c/train is a folder, and sha256 and unpack are for one file; name the file",
		"train/worker-0/main#include=l*":            "log=oops\n",
		"train/worker-0/main#exclude=log":           errNoneWanted.Error(),
		"absent":                                    "there is nothing at pvc://c/absent",
	} {
		in, root := expect.Must(location.ParseInput("name", "pvc://c/"+url)), expect.Must(os.OpenRoot(t.TempDir()))
		_, err := FromPlace(t.Context(), result.Place{Store: from, Path: in.Store.Path}, in, "", root)
		expect.Equal(t, got(root, err), want)
	}
}
