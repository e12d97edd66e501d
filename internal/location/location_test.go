package location

import (
	"fmt"
	"strings"
	"testing"

	"jobwire.io/jobwire/test/expect"
)

func TestPlaces(t *testing.T) {
	writer := Writer{Job: "train", Member: "data_set-0", Container: "main", Role: "data_set", Rank: "3", Namespace: "team", Run: "r1"}
	for text, want := range map[string]string{
		"s3://b":                           "s3://b/train/data_set-0/main",
		"gs://b/a b/":                      "gs://b/a b/train/data_set-0/main",
		"pvc://c/{role}/{rank}":            "pvc://c/data_set/3",
		"s3://b/{namespace}/{run}":         "s3://b/team/r1/train/data_set-0/main",
		"s3://b/{run}/{rank}":              "s3://b/r1/3",
		"secret://out-{run}":               "secret://out-r1",
		"secret://creds?keep=2":            "secret://creds?keep=2",
		"secret://out-{member}":            "secret://out-data-set-0",
		"s3://b/{job}?endpoint=http://h:1": "s3://b/train?endpoint=http://h:1",
	} {
		l, err := Parse(text)
		if got := l.Separated().Expand(writer).String(); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func FuzzURL(f *testing.F) {
	for _, seed := range []string{"s3://b/p?region=x&use_path_style=true", "secret://a-{rank}?keep=1", "pvc://c/../x", "https://h/a?b#sha256=00&unpack", "azblob://c/ x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = ParseInput("name", text)
		l, err := Parse(text)
		if err != nil {
			return
		}
		// The agent reads what the webhook wrote, and must never find fault with it.
		for _, l := range []Location{l, l.Separated()} {
			if again, err := Parse(l.String()); err != nil || again != l {
				t.Errorf("%q became %#v, and then %#v, %v", text, l, again, err)
			}
		}
	})
}

func TestALayoutSaysWhereARunsResultsLie(t *testing.T) {
	for text, want := range map[string]string{"s3://b/{run}": "2 true", "s3://b/{job}": "0 false", "s3://b/{role}/x/{job}": "3 false", "s3://b/{job}-{rank}": "1 true"} {
		l := expect.Must(Parse(text)).Separated()
		expect.Equal(t, fmt.Sprint(l.Depth(), l.PerMember()), want)
	}
}

func TestInputs(t *testing.T) {
	sum := strings.Repeat("a", 64)
	for text, want := range map[string]Input{
		" https://h/a?b#SHA256=" + sum + " & Unpack": {Web: "https://h/a?b", SHA256: sum, Unpack: true},
		"HF://Datasets/A/b.1@v%2F2//x/y/#Include=*.{a,B}, c d #exclude='*.bin'": {
			Hub: Hub{Dataset: true, Repository: "A/b.1", Revision: "v/2", Path: "x/y"}, Include: []string{"*.{a,B}", "c d"}, Exclude: []string{"*.bin"},
		},
		"hf://a/b@refs/pr/7/f":              {Hub: Hub{Repository: "a/b", Revision: "refs/pr/7", Path: "f"}},
		"GS://b//p/#succeeded&unpack=false": {Store: Location{Scheme: GCS, Bucket: "b", Path: "p"}, Succeeded: true},
	} {
		expect.Equal(t, expect.Must(ParseInput("", text)), want)
	}
	expect.Equal(t, Redact("get https://user:pass@h/a?signature=x: no"), "get https://…@h/a?… no")
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"ftp://h":                  "write a URL that starts with https://, http://, hf://, " + FileStores,
		"https://":                 "write the URL as https://HOST/PATH",
		"https://h#sha256=1":       "write sha256 as 64 hexadecimal digits",
		"https://h#zip":            `remove the option "zip"; an input takes #sha256=HEX&unpack&writable&workdir&succeeded&include=GLOB&exclude=GLOB, and generation=N or pin=NAME`,
		"https://h#include=a":      "remove #include and #exclude, which are for a folder or an archive with #unpack",
		"s3://b#include=":          `write "" as a line of a .gitignore, such as logs/ or *.tmp`,
		"hf://gpt2":                "write hf://OWNER/NAME or hf://datasets/OWNER/NAME, and then, if need be, @REVISION and /PATH",
		"hf://datasets/squad":      "write hf://OWNER/NAME or hf://datasets/OWNER/NAME, and then, if need be, @REVISION and /PATH",
		"hf://a/b/../c":            "write hf://OWNER/NAME or hf://datasets/OWNER/NAME, and then, if need be, @REVISION and /PATH",
		"https://h#succeeded":      "remove #succeeded, which needs the manifest of a result in " + FileStores,
		"secret://s":               "mount a Secret with jobwire.io/secrets instead; or for an archive in one, write secret://NAME/KEY#unpack",
		"s3://b/{container}":       "containers share their inputs; write the container's name in place of {container}",
		"s3://b/{run}":             "an input comes from another run; write that run's name in place of {run}",
		"s3://b/{pod}":             "use only the placeholders {job}, {member}, {container}, {role}, {rank}, {namespace} and {run}",
		"s3://b/../x":              `write the path without "." and ".."`,
		"s3://b/a s3://c":          "write one URL, on one line",
		"s3://key@b":               "remove the credentials from the URL; put them in a Secret and name it in jobwire.io/storage-secret",
		"s3:///p":                  "write s3://BUCKET/PATH, with a bucket name of letters, digits, dots and dashes",
		"gs://b?region=x":          `remove the parameter "region"; gs:// takes ["anonymous"]`,
		"s3://b?region=x&region=y": `give the parameter "region" once`,
		"s3://b?fips=perhaps":      "write fips as true or false",
		"s3://b?endpoint=h":        "write endpoint as https://HOST:PORT, without credentials",
		"pvc://Claim":              "write the claim's name in at most 240 lower-case letters, digits, dots and dashes",
	} {
		_, err := ParseInput("name", text)
		expect.Error(t, err, want)
	}
}
