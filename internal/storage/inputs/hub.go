package inputs

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/download"
	"jobwire.io/jobwire/internal/storage/meter"
	"jobwire.io/jobwire/internal/storage/store"
)

// hub is one repository of the Hugging Face Hub.
type hub struct {
	location.Hub
	web      download.Web
	endpoint string
}

// hubFile is an entry of a listing. A large file has its SHA-256 under LFS, and OID is then that of a pointer to it.
type hubFile struct {
	Type, Path, OID string
	Size            int64
	LFS             struct{ OID string }
}

// CommitOf returns the commit that a revision stands for just now.
func CommitOf(ctx context.Context, at location.Hub) (string, error) {
	h, err := openHub(ctx, at)
	return h.Revision, err
}

// openHub returns a repository whose Revision is a commit.
func openHub(ctx context.Context, at location.Hub) (hub, error) {
	h := hub{Hub: at, endpoint: strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/")}
	address, err := url.Parse(h.endpoint)
	if err != nil || address.Host == "" {
		return h, errors.New("write HF_ENDPOINT as https://HOST")
	}
	h.web = download.Web{Token: os.Getenv("HF_TOKEN"), Origin: address.Scheme + "://" + address.Host}
	var revision struct{ SHA string }
	if _, err := getJSON(ctx, h.web, h.api("revision", ""), &revision); err != nil || revision.SHA == "" {
		return h, h.explain(cmp.Or(err, errors.New("the answer names no commit; is HF_ENDPOINT right?")))
	}
	h.Revision = revision.SHA
	return h, nil
}

// fromHub reads every file at one commit, whatever is pushed meanwhile.
func fromHub(ctx context.Context, in location.Input, known string, to *os.Root) (Fetched, error) {
	h, err := openHub(ctx, in.Hub)
	if err != nil {
		return Fetched{}, err
	}
	got := Fetched{Version: h.Revision, Commit: h.Revision}
	if Unchanged(known, got.Version) {
		return got, nil
	}
	files, size, err := h.files(ctx, in)
	if err == nil {
		err = download.CheckRoom(to, size)
	}
	if err == nil {
		defer meter.Begin(ctx, size)()
		err = store.Each(ctx, files, func(ctx context.Context, i int) error { return files[i].Save(ctx, to) })
	}
	if err == nil && in.SHA256 != "" {
		err = verify(to, files[0], in.SHA256)
	}
	return got, h.explain(err)
}

func (h hub) api(route, name string) string {
	kind := "models"
	if h.Dataset {
		kind = "datasets"
	}
	return strings.TrimSuffix(strings.Join([]string{h.endpoint, "api", kind, h.Repository, route, url.PathEscape(h.Revision), url.PathEscape(name)}, "/"), "/")
}

// files returns those that the input wants, and their size.
func (h hub) files(ctx context.Context, in location.Input) (files []download.File, size int64, err error) {
	listed, err := h.list(ctx, h.api("tree", h.Path)+"?recursive=true")
	refusal, refused := errors.AsType[*download.StatusError](err)
	// Only folders can be listed.
	isNotFound := refused && refusal.Code == http.StatusNotFound
	isEmpty := err == nil && len(listed) == 0
	if h.Path != "" && (isNotFound || isEmpty) {
		folder, _ := path.Split(h.Path)
		listed, err = h.list(ctx, h.api("tree", strings.TrimSuffix(folder, "/")))
		listed = slices.DeleteFunc(listed, func(f hubFile) bool { return f.Path != h.Path })
	}
	if err != nil || len(listed) == 0 {
		return nil, 0, cmp.Or(err, errors.New("there is nothing there"))
	}
	isFile := listed[0].Path == h.Path
	for _, f := range listed {
		name := strings.TrimPrefix(f.Path, h.Path+"/")
		if isFile {
			name = single(in, path.Base(f.Path)).Path
		}
		if isFile || in.Wants(name, false) {
			files = append(files, h.file(f, name))
			size = size + f.Size
		}
	}
	if len(files) == 0 {
		return nil, 0, errNoneWanted
	}
	return files, size, checkOptions(in, "it", isFile)
}

func (h hub) file(f hubFile, name string) download.File {
	repository := h.Repository
	if h.Dataset {
		repository = "datasets/" + repository
	}
	address := h.endpoint + (&url.URL{Path: "/" + path.Join(repository, "resolve", h.Revision, f.Path)}).EscapedPath()
	file := download.File{Object: download.Object{From: h.web.Source(address), Timeout: timeout}, Path: name, Mode: 0o644, Sum: f.LFS.OID}
	if file.Sum == "" {
		file.Sum = f.OID
		file.Digest = func(int64) hash.Hash {
			digest := sha1.New()
			fmt.Fprintf(digest, "blob %d\x00", f.Size)
			return digest
		}
	}
	return file
}

// verify checks the user's own checksum, beside the Hub's.
func verify(to *os.Root, f download.File, want string) error {
	got := f.Sum
	if f.Digest != nil {
		data, err := to.ReadFile(f.Path) // the Hub keeps only small files in git
		got = fmt.Sprintf("%x", sha256.Sum256(data))
		if err != nil {
			return err
		}
	}
	if got != want {
		return download.ChecksumError{Path: f.Path, Got: got, Want: want}
	}
	return nil
}

// list returns the files on every page of a listing.
func (h hub) list(ctx context.Context, address string) (files []hubFile, err error) {
	for seen := map[string]bool{"": true}; !seen[address] && err == nil; {
		var page []hubFile
		seen[address] = true
		address, err = getJSON(ctx, h.web, address, &page)
		files = append(files, slices.DeleteFunc(page, func(f hubFile) bool { return f.Type != "file" })...)
	}
	if err == nil && address != "" {
		err = errors.New("the listing's pages go round in a circle")
	}
	return files, err
}

var nextPage = regexp.MustCompile(`<([^>]*)>\s*;\s*rel="?next\b`)

// getJSON returns the URL of the next page, if there is one.
func getJSON[T any](ctx context.Context, web download.Web, address string, into *T) (next string, err error) {
	const maxPage = 64 << 20
	err = retry.Do(ctx, timeout, func(attempt retry.Attempt) error {
		response, err := web.Get(attempt, address, "")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		data, err := io.ReadAll(io.TeeReader(io.LimitReader(response.Body, maxPage), attempt))
		if err != nil {
			return err
		}
		if found := nextPage.FindStringSubmatch(strings.Join(response.Header.Values("Link"), ",")); found != nil {
			following, err := response.Request.URL.Parse(found[1])
			if err != nil {
				return retry.Permanent(err)
			}
			next = following.String()
		}
		if err := json.Unmarshal(data, into); err != nil {
			return retry.Permanent(fmt.Errorf("%s does not answer as the Hub does: %w", location.Redact(address), err))
		}
		return nil
	})
	return next, err
}

// explain adds what to do. The Hub does not tell a stranger whether a repository is private or absent.
func (h hub) explain(err error) error {
	refusal, refused := errors.AsType[*download.StatusError](err)
	switch {
	case err == nil:
		return nil
	case refused && refusal.Header.Get("X-Error-Code") == "GatedRepo":
		err = fmt.Errorf("%w; accept the repository's terms on its page, and put that account's HF_TOKEN in jobwire.io/storage-secret", err)
	case refused && (refusal.Code == http.StatusUnauthorized || refusal.Code == http.StatusForbidden):
		err = fmt.Errorf("%w; correct the name, or if the repository is private, put HF_TOKEN in jobwire.io/storage-secret", err)
	case refused && refusal.Code == http.StatusNotFound:
		err = fmt.Errorf("%w; correct the name, the revision or the path; a dataset's name starts with hf://datasets/", err)
	}
	return fmt.Errorf("%s: %w", h.Hub, err)
}
