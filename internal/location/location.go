// Package location parses the URLs that name outputs and inputs. It links no
// cloud SDK, so the webhook refuses a wrong URL with the code that the agent reads it with.
package location

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The schemes of the stores.
const (
	Secret = "secret"
	S3     = "s3"
	GCS    = "gs"
	Azure  = "azblob"
	Volume = "pvc"
)

// FileStores names, for messages, the stores that hold any files.
const FileStores = "s3://, gs://, azblob:// or pvc://"

// store is what a scheme's URLs may say. Parameters are listed, because the SDKs also take ones that read files or assume roles.
type store struct {
	parameters string
	// routes are the parameters that decide where credentials are sent, and variables those by which a user decides it.
	routes, variables string
}

var stores = map[string]store{
	Secret: {parameters: "from keep"},
	S3:     {"anonymous dualstack fips kmskeyid region request_checksum_calculation s3ForcePathStyle ssetype use_path_style", "disable_https endpoint hostname_immutable", "AWS_ENDPOINT_URL AWS_ENDPOINT_URL_S3"},
	GCS:    {parameters: "anonymous"},
	Azure:  {"", "domain localemu protocol storage_account", "AZURE_STORAGE_ACCOUNT AZURE_STORAGE_CONNECTION_STRING"},
	Volume: {},
}

// Routes returns the parameters that decide where credentials are sent, and the variables by which a user decides it.
func (l Location) Routes() (parameters, variables []string) {
	return strings.Fields(stores[l.Scheme].routes), strings.Fields(stores[l.Scheme].variables)
}

var (
	switches   = []string{"anonymous", "disable_https", "dualstack", "fips", "hostname_immutable", "localemu", "s3ForcePathStyle", "use_path_style"}
	bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,221}$`)
	objectName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)
)

// IsSecretKey reports whether a Secret can have a key of this name.
var IsSecretKey = regexp.MustCompile(`^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]{0,251}$`).MatchString

// maxObjectName leaves a Secret's name room for its version suffix.
const maxObjectName = 240

// Location is a place in a store.
type Location struct {
	Scheme string
	// Bucket is the bucket, container, claim or Secret.
	Bucket string
	// Path is literal text, with no slash at either end.
	Path string
	// Query holds the store's parameters, in canonical form.
	Query string
}

// Parse reads a store's URL, which may hold placeholders.
func Parse(text string) (Location, error) {
	scheme, rest, found := strings.Cut(strings.TrimSpace(text), "://")
	scheme = strings.ToLower(scheme)
	if _, known := stores[scheme]; !found || !known {
		return Location{}, schemeError(text, "secret://, "+FileStores)
	}
	rest, query, _ := strings.Cut(rest, "?")
	bucket, path, _ := strings.Cut(rest, "/")
	segments := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	if slices.Contains(segments, "..") || slices.Contains(segments, ".") {
		return Location{}, errors.New(`write the path without "." and ".."`)
	}
	if strings.ContainsAny(path, "\r\n\x00") || strings.Contains(rest, "://") {
		return Location{}, errors.New("write one URL, on one line")
	}
	if strings.TrimSpace(strings.Join(segments, "/")) != strings.Join(segments, "/") {
		return Location{}, errors.New("remove the space around the path")
	}
	query, err := parseQuery(scheme, query)
	if err != nil {
		return Location{}, err
	}
	l := Location{Scheme: scheme, Bucket: bucket, Path: strings.Join(segments, "/"), Query: query}
	return l, l.check()
}

func (l Location) check() error {
	sample := l.Expand(Writer{Job: "j", Member: "m", Container: "c", Role: "r", Rank: "0", Namespace: "n", Run: "0"})
	switch {
	case strings.ContainsAny(sample.Bucket+sample.Path, "{}"):
		return errors.New("use only the placeholders {job}, {member}, {container}, {role}, {rank}, {namespace} and {run}")
	case l.Scheme == Secret && l.Path != "":
		return errors.New("a Secret has no folders and is in the pod's namespace; write secret://NAME")
	case l.Scheme == Secret:
		// The name is checked as written, since Expand replaces the underscores that a role brings.
		return checkObjectName("Secret", strings.NewReplacer("{", "", "}", "").Replace(l.Bucket))
	case l.Scheme == Volume:
		return checkObjectName("claim", l.Bucket)
	case strings.Contains(l.Bucket, "@"):
		return errors.New("remove the credentials from the URL; put them in a Secret and name it in jobwire.io/storage-secret")
	case !bucketName.MatchString(l.Bucket):
		return fmt.Errorf("write %s://BUCKET/PATH, with a bucket name of letters, digits, dots and dashes", l.Scheme)
	}
	return nil
}

func checkObjectName(kind, name string) error {
	if !objectName.MatchString(name) || len(name) > maxObjectName {
		return fmt.Errorf("write the %s's name in at most %d lower-case letters, digits, dots and dashes", kind, maxObjectName)
	}
	return nil
}

func parseQuery(scheme, query string) (string, error) {
	values, err := url.ParseQuery(query)
	if err != nil {
		return "", fmt.Errorf("write the parameters as %s", parameterForm)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if allowed := slices.Sorted(strings.FieldsSeq(stores[scheme].parameters + " " + stores[scheme].routes)); !slices.Contains(allowed, name) {
			return "", fmt.Errorf("remove the parameter %q; %s:// takes %q", name, scheme, allowed)
		}
		if len(values[name]) > 1 {
			return "", repeatedError(name)
		}
		if err := checkParameter(name, values.Get(name)); err != nil {
			return "", err
		}
	}
	return readable.Replace(values.Encode()), nil
}

func repeatedError(name string) error { return fmt.Errorf("give the parameter %q once", name) }

// readable keeps an endpoint legible in a query, where these signs need no escape.
var readable = strings.NewReplacer("%3A", ":", "%2F", "/")

func checkParameter(name, value string) error {
	switch {
	case name == "keep":
		if n, err := strconv.Atoi(value); err != nil || n < 1 {
			return errors.New("write keep as a number of versions, 1 or more")
		}
	case name == "from" && !IsSecretKey(value):
		return errors.New("write from as the name of a file directly in /outputs, such as output.json")
	case name == "endpoint":
		u, err := url.Parse(value)
		isWeb := err == nil && (u.Scheme == "http" || u.Scheme == "https")
		if !isWeb || !isBare(u) {
			return errors.New("write endpoint as https://HOST:PORT, without credentials")
		}
	case slices.Contains(switches, name):
		if _, err := strconv.ParseBool(value); err != nil {
			return fmt.Errorf("write %s as true or false", name)
		}
	}
	return nil
}

// Parameters returns the URL's parameters.
func (l Location) Parameters() url.Values {
	values, _ := url.ParseQuery(l.Query) // Parse wrote it
	return values
}

func (l Location) String() string {
	text := l.Scheme + "://" + l.Bucket
	if l.Path != "" {
		text += "/" + l.Path
	}
	if l.Query != "" {
		text += "?" + l.Query
	}
	return text
}

// MarshalText writes the location as its URL.
func (l Location) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads a URL.
func (l *Location) UnmarshalText(text []byte) (err error) {
	*l, err = Parse(string(text))
	return err
}

// isBare reports whether a URL has a host, and neither credentials nor a query.
func isBare(u *url.URL) bool { return u.Host != "" && u.User == nil && u.RawQuery == "" }
