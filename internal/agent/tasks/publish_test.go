package tasks

import (
	"fmt"
	"testing"

	"jobwire.io/jobwire/test/expect"
)

func TestAJSONObjectsFieldsBecomeASecretsKeys(t *testing.T) {
	for content, want := range map[string]string{
		`{"foo": "1"}`:                            "map[foo:1 log:kept]",
		"\uFEFF{\r\n\"pem\": \"a\\nb\"\r\n}\r\n":  "map[log:kept pem:a\nb]",
		`{"n": 1.50, "no": null, "list": [true]}`: "map[list:[true] log:kept n:1.50 no:null]",
		`{"output.json": ""}`:                     "map[log:kept output.json:]",
	} {
		files := map[string][]byte{"output.json": []byte(content), "log": []byte("kept")}
		expect.Must(0, spreadFields(files, "output.json"))
		expect.Equal(t, fmt.Sprintf("%s", files), want)
	}
	for content, want := range map[string]string{
		``: "not a JSON object", `null`: "it is null", `["a"]`: "not a JSON object", `{"a": 1} {}`: "not a JSON object",
		`{"a/b": ""}`: `cannot hold the field "a/b"`, `{"log": ""}`: "both a file and a field",
	} {
		expect.ErrorWith(t, spreadFields(map[string][]byte{"output.json": []byte(content), "log": nil}, "output.json"), want)
	}
	expect.ErrorWith(t, spreadFields(map[string][]byte{"other.json": nil}, "output.json"), "/outputs has no output.json")
}
