package wire

import (
	"encoding/json"
	"strings"
	"testing"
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
