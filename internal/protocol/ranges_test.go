package protocol

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"jobwire.io/jobwire/test/expect"
)

func TestRangesGiveBackAnyFile(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.StringMatching(`([ab]-)?[0-3+]{0,2}(\.[st]( slots=[12])?)?\n?`)).Draw(t, "lines"), "")
		if got := string(RangesOf(text).Text()); got != text {
			t.Fatalf("got %q", got)
		}
	})
}

func TestTheStoredFormOfRanges(t *testing.T) {
	expect.Equal(t, Encode(RangesOf("head.s\nw-9.s\nw-10.s\nw-11.s\n")), `{"v":1,"lines":[{"before":"head.s\n"},{"before":"w-","first":9,"count":3,"after":".s\n"}]}`)
}
