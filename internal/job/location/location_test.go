package location

import "testing"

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
