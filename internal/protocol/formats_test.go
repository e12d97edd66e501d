package protocol

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"jobwire.io/jobwire/internal/location"
)

// These are format 1 with every field set. Running pods hold such texts, so every later release must read and write them.
const (
	storedSignal = `{"v":1,"start":{"at":5,"peers":{"a-0.j-peers":"10.0.0.1"},"domain":"ns.svc.cluster.local","refusal":"no","impossible":true},` +
		`"stop":{"exitCode":3,"reason":"done"},"writer":{"workload":"u1","member":"a-0","run":["u1"]},"save":{"exitCodes":{"main":0},"ca":"PEM"},"sent":6,"repeats":1}`
	storedTask = `{"v":1,"indexed":true,"hold":true,"install":true,"inputs":[{"name":"a","web":"https://h/a.zip","sha256":"00","unpack":true},{"name":"b","store":"gs://b/c"}],` +
		`"refresh":30000000000,"wait":60000000000,"tool":"/opt/t",` +
		`"output":{"to":"s3://b/{job}/\u0024x?region=r","containers":["main"],"always":true,"timeout":1000000000,"manager":"https://m"}}`
)

func TestAStoredSignalIsReadWhole(t *testing.T) {
	var s Signal
	if err := json.Unmarshal([]byte(storedSignal), &s); err != nil || Encode(s) != storedSignal {
		t.Errorf("got %s, %v", Encode(s), err)
	}
}

func TestAStoredTaskIsReadWhole(t *testing.T) {
	if task, err := ParseTask(storedTask); err != nil || task.Arg() != storedTask {
		t.Errorf("got %s, %v", task.Arg(), err)
	}
}

func TestALaterTaskIsRefused(t *testing.T) {
	if _, err := ParseTask(`{"v":2}`); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}

func TestEndings(t *testing.T) {
	places := map[string]location.Location{"main": {Scheme: "secret", Bucket: "out", Query: "keep=1"}, "idle": {Scheme: "s3", Bucket: "b"}}
	const sentence = "saved 1 file (2 bytes) to secret://out-v3"
	for message, want := range map[string]Ending{
		// The kubelet has cut these two short.
		"jobwire: " + sentence:                         {Sentence: sentence, Saved: map[string]Receipt{"main": {Secret: "out-v3"}}},
		"jobwire: " + sentence + ";\n" + `{"v":1,"sav`: {Sentence: sentence, Saved: map[string]Receipt{"main": {Secret: "out-v3"}}},
		"jobwire: any words;\n" + `{"v":1,"saved":{"idle":{}},"warnings":[{"kind":"SharedPlace","message":"m"}]}`: {
			Sentence: "any words", Version: 1, Saved: map[string]Receipt{"idle": {}}, Warnings: []Warning{{Kind: SharedPlace, Message: "m"}},
		},
		"jobwire: nothing was saved": {Sentence: "nothing was saved"},
	} {
		got, ours := ParseEnding(message)
		if diff := cmp.Diff(want, got.Completed(places)); !ours || diff != "" || (want.Version > 0 && want.Message() != message) {
			t.Errorf("%q: %s", message, diff)
		}
	}
}
