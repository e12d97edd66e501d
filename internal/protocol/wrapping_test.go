package protocol

import (
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/test/expect"
)

func TestAWrappedCommandIsReadAsItWasWritten(t *testing.T) {
	w := Wrapping{Pre: []string{"a", "--"}, Wrap: []string{""}, Post: []string{"b c"}, Path: []string{"/t"}, Until: true, Serve: true, Wait: time.Minute, MessageFile: "/m"}
	own := []string{"run", "--", "--until"}
	command := w.Around(own)
	// Running pods hold this text.
	expect.Equal(t, strings.Join(command, " "), "/.jobwire/bin/jobwire-agent run --pre=a --pre=-- --wrap= --post=b c --until --serve --path=/t --wait=1m0s --message-file=/m -- run -- --until")
	read, rest, err := ParseWrapping(command[2:])
	unwrapped, _ := Unwrap(command)
	expect.Error(t, err, "")
	expect.Equal(t, read, w)
	expect.Equal(t, [][]string{rest, unwrapped}, [][]string{own, own})
	expect.Equal(t, Wrapping{Pre: []string{"$$ $(NAME) $(not a name)"}}.Flags(), []string{"--pre=$$$$ $(NAME) $$(not a name)"})
}

func TestWhichNamesAreJobwires(t *testing.T) {
	for name, want := range map[string][2]bool{
		"jobwire-inputs": {true, true}, "jobwire-tool-my": {true, false}, WaiterContainer: {true, false}, "jobwire-hosts-volcano": {false, true},
		AddedPrefix + VolumeFor(SecretVolume, "a.b"): {false, true}, "jobwire-mine": {}, "main": {},
	} {
		expect.Equal(t, [2]bool{IsReserved(name), IsAddedVolume(name)}, want)
	}
}

func TestDamagedTexts(t *testing.T) {
	expect.Equal(t, ParseSignal(`{"sent":1,"start":5}`), &Signal{})
	_, err := ParsePodSettings(`{"v":2}`)
	expect.Error(t, err, "status.jobwire.io/member has format 2 and this release reads 1")
	expect.Equal(t, Digest(map[string][]byte{"k": []byte("v")}), "abdb540a761978edddb28ea5839c16119cae3c62fd134e332f2cd0eff7a5b180")
}

func TestEachContainerHasItsDestination(t *testing.T) {
	task := Task{Namespace: "ns", Output: &Output{To: location.Location{Scheme: "s3", Bucket: "b", Path: "{namespace}/{member}/{container}"}, Containers: []string{"x"}}}
	for indexed, want := range map[bool]string{true: "ns/a-1/x", false: "ns/pod/x"} {
		task.Indexed = indexed
		expect.Equal(t, task.Destinations(Identity{Role: "a", Index: "1", Pod: "pod"})["x"].Path, want)
	}
}
