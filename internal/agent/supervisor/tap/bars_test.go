package tap

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/test/expect"
)

func TestOnlyABarThatLastsHasItsLineEnded(t *testing.T) {
	pass := func(every time.Duration, writes ...string) string {
		var b bars
		var passed []byte
		for i, write := range writes {
			passed = append(passed, b.pass(time.Unix(1, 0).Add(time.Duration(i)*every), []byte(write))...)
		}
		return string(passed)
	}
	expect.Equal(t, pass(time.Second, "\r1", "\r2", "\r3", "\r4", "\r5\n", "\r6"), "\r1\n\r2\r3\n\r4\r5\n\r6")
	expect.Equal(t, pass(time.Second, "1\r", "2\r"), "1\r2\n\r")
	expect.Equal(t, pass(time.Millisecond, "\r1", "\r2", "\n"), "\r1\r2\n")
	expect.Equal(t, pass(time.Hour, "a", ".", ".", "\r\n"), "a..\r\n")

	hour := make([]string, 36_000)
	for i := range hour {
		hour[i] = fmt.Sprint("\r", i)
	}
	expect.Equal(t, strings.Count(pass(100*time.Millisecond, hour...), "\n"), 123)
}
