package job

import (
	"testing"

	"jobwire.io/jobwire/test/expect"
)

func TestSizesAreReadAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{"8": "8", " 4 - 8 ": "4-8", "4–8": "4-8", "8, 4,6\n": "4,6,8", "2-4,3-5,8": "2-5,8", "512": "512"} {
		expect.Equal(t, expect.Must(ParseSizes(typed)).String(), want)
	}
	for _, typed := range []string{"", "0", "-4", "4-", "8-4", "4:8", "4..8", "513", "1-9999999999", "four"} {
		_, err := ParseSizes(typed)
		expect.ErrorWith(t, err, `as in "8", "4-8" or "4,6,8"`)
	}
}
